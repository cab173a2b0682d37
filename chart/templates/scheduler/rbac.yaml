{{- if eq (include "headroom.schedulerMode" .) "bundled" -}}
{{- $name := printf "%s-scheduler" (include "headroom.name" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "scheduler" $name) | nindent 2 }}
{{- /* The cluster's own roles, which match whatever its version of kube-scheduler reads. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "headroom.clusterName" $ }}:{{ . }}
  labels:
    {{- include "headroom.labels" (list $ "scheduler") | nindent 4 }}
{{ include "headroom.binding" (list $ "ClusterRole" (printf "system:%s" .) $name) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "scheduler" $name) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "scheduler" $name) | nindent 2 }}
{{ include "headroom.binding" (list . "Role" $name $name) }}
{{- end }}
