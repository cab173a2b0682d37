{{- if eq (include "headroom.schedulerMode" .) "deckhouse" -}}
{{- $name := include "headroom.name" . -}}
{{- $webhook := include "headroom.clusterName" . -}}
{{- $account := printf "%s-certs" $name -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "headroom.tlsSecret" .) -}}
apiVersion: deckhouse.io/v1alpha1
kind: KubeSchedulerWebhookConfiguration
metadata:
  name: {{ $webhook }}
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
webhooks:
  - weight: {{ .Values.scheduler.weight | int }}
    # This scheduler also places Headroom's own pods, so it must work without them.
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- if .Values.scheduler.deckhouse.preempt }}
    preemptVerb: preempt
    {{- end }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        port: 8099
        path: /scheduler
      # Blank until the Secret exists; the Job below then fills it in.
      caBundle: {{ dig "data" "ca.crt" "" $secret | default (b64enc "\n") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headroom.metadata" (list . "certs" (printf "%s-publish-ca" $name)) | nindent 2 }}
  {{- include "headroom.hook" "post-install,post-upgrade,post-rollback" | nindent 2 }}
spec:
  {{- include "headroom.certsJob" (dict "root" . "account" $account "publish" true) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $webhook }}:certs
  labels:
    {{- include "headroom.labels" (list . "certs") | nindent 4 }}
rules:
  - apiGroups: [deckhouse.io]
    resources: [kubeschedulerwebhookconfigurations]
    resourceNames: [{{ $webhook }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $webhook }}:certs
  labels:
    {{- include "headroom.labels" (list . "certs") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" (printf "%s:certs" $webhook) $account) }}
{{- end }}
