{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.labelledMetadata" (list . "extender" (printf "%s-dashboard" (include "headroom.name" .)) .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  headroom.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
