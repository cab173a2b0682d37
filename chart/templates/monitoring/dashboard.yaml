{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "extender" (printf "%s-dashboard" (include "headroom.name" .))) | nindent 2 }}
    {{- with .Values.monitoring.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  headroom.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
