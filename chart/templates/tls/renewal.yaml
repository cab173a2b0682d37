{{- if or (eq .Values.tls.mode "hook") (include "headroom.publishesCa" .) -}}
{{- $name := printf "%s-certs" (include "headroom.name" .) -}}
{{ include "headroom.certsAccount" (dict "root" . "name" $name) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "headroom.metadata" (list . "certs" $name) | nindent 2 }}
spec:
  {{- if and (eq .Values.tls.mode "secret") (include "headroom.webhooksNeedCa" .) }}
  # Your CA can change at any time, and the API server cannot call the guard until it has the new one.
  schedule: "*/15 * * * *"
  {{- else }}
  schedule: "17 3 * * *"
  {{- end }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      {{- include "headroom.certsJob" (dict "root" . "account" $name "publish" true) | nindent 6 }}
{{- end }}
