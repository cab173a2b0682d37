{{- if .Values.verticalPodAutoscaler.enabled -}}
{{- $name := include "headroom.name" . -}}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ $name }}
  updatePolicy:
    updateMode: {{ .Values.verticalPodAutoscaler.updateMode | quote }}
  {{- with .Values.resources.requests }}
  resourcePolicy:
    containerPolicies:
      # The service idles between bursts, and must not be sized for that.
      - containerName: headroom
        minAllowed:
          {{- toYaml . | nindent 10 }}
  {{- end }}
{{- end }}
