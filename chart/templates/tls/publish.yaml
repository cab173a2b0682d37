{{- /* The CA may not exist yet when the chart is rendered, so a Job gives it to those who call Headroom. */ -}}
{{- if include "headroom.publishesCa" . -}}
{{- $name := include "headroom.name" . -}}
{{- $clusterName := include "headroom.clusterName" . -}}
{{- $account := printf "%s-certs" $name -}}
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
  name: {{ $clusterName }}:certs
  labels:
    {{- include "headroom.labels" (list . "certs") | nindent 4 }}
rules:
  {{- if eq (include "headroom.schedulerMode" .) "deckhouse" }}
  - apiGroups: [deckhouse.io]
    resources: [kubeschedulerwebhookconfigurations]
    resourceNames: [{{ $clusterName }}]
    verbs: [get, update]
  {{- end }}
  {{- if include "headroom.webhooksNeedCa" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      {{- if (include "headroom.guard" . | fromJson).enabled }}
      - validatingwebhookconfigurations
      {{- end }}
      {{- if include "headroom.adoptsPods" . }}
      - mutatingwebhookconfigurations
      {{- end }}
    resourceNames: [{{ $clusterName }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}:certs
  labels:
    {{- include "headroom.labels" (list . "certs") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" (printf "%s:certs" $clusterName) $account) }}
{{- end }}
