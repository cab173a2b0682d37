{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "headroom.metadata" (list . "extender" (include "headroom.name" .)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "headroom.selector" (list . "extender") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8099
      from:
        {{- range list "extender" "scheduler" (include "headroom.hasCsi" . | replace "true" "csi-controller") | compact }}
        - podSelector:
            matchLabels:
              {{- include "headroom.selector" (list $ .) | nindent 14 }}
        {{- end }}
        {{- with .Values.networkPolicy.apiFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with include "headroom.admissionPort" . }}
    # No selector matches the API server, so by default this admits everyone.
    - ports:
        - port: {{ . }}
      {{- with $.Values.networkPolicy.admissionFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    - ports:
        - port: 8081
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
