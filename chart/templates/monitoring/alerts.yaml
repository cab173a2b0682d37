{{- if .Values.monitoring.alerts.enabled -}}
{{- $name := include "headroom.name" . -}}
{{- $scope := printf "job=%q, namespace=%q" $name .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
    {{- with .Values.monitoring.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* A plain file, since alert texts use the same braces as Helm. */}}
  {{- .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | nindent 2 }}
{{- end }}
