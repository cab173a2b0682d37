{{- define "headroom.schedulerProbes" -}}
startup:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
readiness:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
liveness:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{- if eq (include "headroom.schedulerMode" .) "bundled" -}}
{{- $name := printf "%s-scheduler" (include "headroom.name" .) -}}
{{- $bundled := .Values.scheduler.bundled -}}
{{- /* Managed clusters add a suffix that no image has, as in v1.31.4-eks-2d5f260. Argo CD gives only 1.31. */ -}}
{{- $version := semver (regexFind "[0-9]+\\.[0-9]+(\\.[0-9]+)?" .Capabilities.KubeVersion.Version) -}}
{{- $clusterVersion := printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch -}}
{{- $keys := ternary (list "ca.crt" "tls.crt" "tls.key") (list "ca.crt") .Values.tls.verifyClients -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headroom.metadata" (list . "scheduler" $name) | nindent 2 }}
spec:
  replicas: {{ $bundled.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "scheduler") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.podLabels" (list . "scheduler") | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/scheduler/configmap.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "headroom.podSettings" . | nindent 6 }}
      {{- include "headroom.priority" (list . .Values) | nindent 6 }}
      {{- include "headroom.spread" (list . "scheduler") | nindent 6 }}
      containers:
        - name: kube-scheduler
          {{- include "headroom.image" (list $bundled.image $clusterVersion) | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/headroom/config/config.yaml
            # The lookup would need a role in kube-system, and the probes need no authentication.
            - --authentication-skip-lookup
          ports:
            - name: https
              containerPort: 10259
          {{- include "headroom.probes" (list (include "headroom.schedulerProbes" . | fromYaml) $bundled.probes) | nindent 10 }}
          resources:
            {{- toYaml $bundled.resources | nindent 12 }}
          {{- include "headroom.containerSecurity" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/headroom/config
              readOnly: true
            - name: tls
              mountPath: /etc/headroom/tls
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- include "headroom.tlsVolume" (list . $keys) | nindent 8 }}
---
{{ include "headroom.disruptionBudget" (list . "scheduler" $name) }}
{{- end }}
