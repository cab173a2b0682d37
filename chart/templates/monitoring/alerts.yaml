{{- if .Values.monitoring.alerts.enabled -}}
{{- $name := include "headroom.name" . -}}
{{- $scope := printf "job=%q, namespace=%q" $name .Release.Namespace -}}
{{- $agentScope := printf "job=\"%s/%s-agent\"" .Release.Namespace $name -}}
{{- /* In seconds. A certificate of the chart's is renewed with a third of its life left, so at a sixth that has failed. */ -}}
{{- $notice := mul 14 86400 -}}
{{- if ne .Values.tls.mode "secret" }}{{ $notice = min $notice (mul .Values.tls.days 14400) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "headroom.labelledMetadata" (list . "extender" $name .Values.monitoring.alerts.labels) | nindent 2 }}
spec:
  {{- /* A plain file, since alert texts use the same braces as Helm. */}}
  {{- .Files.Get "files/alerts.yaml" | replace "AGENTS" $agentScope | replace "SCOPE" $scope | replace "NOTICE" (toString $notice) | nindent 2 }}
{{- end }}
