{{- if eq .Values.tls.mode "hook" -}}
{{- /* It runs before the release's objects exist, so it brings an account of its own. */ -}}
{{- $name := printf "%s-certs-hook" (include "headroom.name" .) -}}
{{- $events := "pre-install,pre-upgrade,pre-rollback" -}}
{{ include "headroom.certsAccount" (dict "root" . "name" $name "hook" $events) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headroom.metadata" (list . "certs" $name) | nindent 2 }}
  {{- include "headroom.hook" $events | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  {{- include "headroom.certsJob" (dict "root" . "account" $name "publish" false) | nindent 2 }}
{{- end }}
