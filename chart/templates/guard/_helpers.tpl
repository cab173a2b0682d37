{{/* The values under `guard`, as JSON. The defaults are repeated here, since `helm upgrade --reuse-values` leaves out a chart's new values. */}}
{{- define "headroom.guard" -}}
{{- $guard := dict "enabled" true "failurePolicy" "Ignore" "resizes" "warn" "port" 10250 "serviceName" "" -}}
{{- range $key, $value := .Values.guard }}{{ $_ := set $guard $key $value }}{{ end -}}
{{ toJson $guard }}
{{- end -}}

{{/* Not empty if the API server calls Headroom: for the guard, or to give pods their scheduler. */}}
{{- define "headroom.hasWebhooks" -}}
{{- if or (include "headroom.guard" . | fromJson).enabled (include "headroom.adoptsPods" .) }}true{{ end -}}
{{- end -}}

{{/* The port that serves only the webhooks, or nothing if there is none. */}}
{{- define "headroom.admissionPort" -}}
{{- $guard := include "headroom.guard" . | fromJson -}}
{{- if and (include "headroom.hasWebhooks" .) (not $guard.serviceName) }}{{ $guard.port | int }}{{ end -}}
{{- end -}}

{{/* Not empty if a Job must give the webhooks their CA. cert-manager's injector does that by itself. */}}
{{- define "headroom.webhooksNeedCa" -}}
{{- if and (include "headroom.hasWebhooks" .) (ne .Values.tls.mode "cert-manager") }}true{{ end -}}
{{- end -}}

{{- define "headroom.webhookMetadata" -}}
name: {{ include "headroom.clusterName" . }}
labels:
  {{- include "headroom.labels" (list . "extender") | nindent 2 }}
{{- if eq .Values.tls.mode "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "headroom.name" . }}
{{- end }}
{{- end -}}

{{/* A Job or cert-manager sets caBundle. Since the chart never does, no upgrade or sync overwrites it. Takes (list $ PATH). */}}
{{- define "headroom.webhookClient" -}}
{{- $ := first . -}}
clientConfig:
  service:
    name: {{ (include "headroom.guard" $ | fromJson).serviceName | default (include "headroom.name" $) }}
    namespace: {{ $.Release.Namespace | quote }}
    port: {{ include "headroom.admissionPort" $ | default 8099 }}
    path: {{ last . }}
{{- end -}}
