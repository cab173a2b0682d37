{{- $deckhouse := eq (include "headroom.schedulerMode" .) "deckhouse" -}}
{{- if or (eq .Values.tls.mode "hook") $deckhouse -}}
{{- $name := printf "%s-certs" (include "headroom.name" .) -}}
{{ include "headroom.certsAccount" (dict "root" . "name" $name) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "headroom.metadata" (list . "certs" $name) | nindent 2 }}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      {{- include "headroom.certsJob" (dict "root" . "account" $name "publish" $deckhouse) | nindent 6 }}
{{- end }}
