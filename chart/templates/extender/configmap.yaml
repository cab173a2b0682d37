{{- $name := include "headroom.name" . -}}
{{- $config := dict
  "listen" ":8099"
  "health-probe-bind-address" ":8081"
  "cert-file" "/etc/headroom/tls/tls.crt"
  "key-file" "/etc/headroom/tls/tls.key"
  "drivers" (include "headroom.drivers" . | fromJsonArray)
  "namespace" .Release.Namespace
  "instance" $name
-}}
{{- /* Even with one replica, since a rollout runs two for a moment. */ -}}
{{- $_ := set $config "leader-election" true -}}
{{- if .Values.tls.verifyClients -}}
{{- $_ := set $config "client-ca-file" "/etc/headroom/tls/ca.crt" -}}
{{- end -}}
{{- $guard := include "headroom.guard" . | fromJson -}}
{{- if $guard.enabled -}}
{{- $_ := set $config "guarded" true -}}
{{- $_ := set $config "resizes" $guard.resizes -}}
{{- end -}}
{{- if eq (include "headroom.mode" .) "observe" -}}
{{- $_ := set $config "mode" "observe" -}}
{{- end -}}
{{- if include "headroom.adoptsPods" . -}}
{{- $_ := set $config "adopt-pods-for" .Values.scheduler.bundled.name -}}
{{- end -}}
{{- with include "headroom.admissionPort" . -}}
{{- $_ := set $config "admission-listen" (printf ":%s" .) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
    {{- with omit (.Values.config | default dict) "mode" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
