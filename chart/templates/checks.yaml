{{- /* Values that are each valid, but together would install something that does not work. */ -}}
{{- $mode := include "headroom.schedulerMode" . -}}
{{- if and (eq .Values.tls.mode "secret") (not .Values.tls.secretName) -}}
{{- fail "tls.mode=secret needs tls.secretName" -}}
{{- end -}}
{{- if and (ne .Values.tls.mode "secret") .Values.tls.secretName -}}
{{- fail "tls.secretName is only used with tls.mode=secret; set that too" -}}
{{- end -}}
{{- if and (ne .Values.tls.mode "cert-manager") .Values.tls.issuerRef -}}
{{- fail "tls.issuerRef is only used with tls.mode=cert-manager; set that too" -}}
{{- end -}}
{{- if and .Values.tls.verifyClients (eq $mode "deckhouse") -}}
{{- fail "tls.verifyClients would lock out Deckhouse's scheduler, which has no client certificate" -}}
{{- end -}}
{{- if and .Values.networkPolicy.enabled (ne $mode "bundled") (not .Values.networkPolicy.apiFrom) -}}
{{- fail "networkPolicy.apiFrom must admit your kube-scheduler, or it would place pods without asking Headroom" -}}
{{- end -}}
{{- if and (eq $mode "bundled") (eq .Values.scheduler.bundled.name "default-scheduler") -}}
{{- fail "scheduler.bundled.name must not be default-scheduler: two schedulers would place the same pods" -}}
{{- end -}}
{{- if and .Values.scheduler.bundled.adoptPods (ne $mode "bundled") -}}
{{- fail "scheduler.bundled.adoptPods needs scheduler.mode=bundled: in the other modes every pod meets Headroom already" -}}
{{- end -}}
{{- if and .Values.mode (ne (.Values.mode | default "") (include "headroom.mode" .)) -}}
{{- fail "mode and config.mode contradict each other; set only mode" -}}
{{- end -}}
{{- $guard := include "headroom.guard" . | fromJson -}}
{{- if and (include "headroom.hasWebhooks" .) $guard.serviceName .Values.tls.verifyClients -}}
{{- fail "guard.serviceName leads to the API port, where tls.verifyClients would lock out the API server" -}}
{{- end -}}
{{- if and (include "headroom.hasWebhooks" .) $guard.serviceName .Values.networkPolicy.enabled (not .Values.networkPolicy.apiFrom) -}}
{{- fail "guard.serviceName leads to the API port, so networkPolicy.apiFrom must admit the API server" -}}
{{- end -}}
{{- if and (not $guard.enabled) (eq $guard.resizes "deny") -}}
{{- fail "guard.resizes=deny needs guard.enabled" -}}
{{- end -}}
{{- $csi := include "headroom.csi" . | fromJson -}}
{{- if and $csi.snapshots (not $csi.enabled) -}}
{{- fail "csi.snapshots needs csi.enabled" -}}
{{- end -}}
{{- if and $csi.storageClass.default (not (and $csi.enabled $csi.storageClass.name)) -}}
{{- fail "csi.storageClass.default needs csi.enabled and csi.storageClass.name" -}}
{{- end -}}
