{{- /* What `headroom doctor` reads. These are no hooks, since Helm 3 would look for their logs too. */ -}}
{{- $service := include "headroom.name" . -}}
{{- $name := printf "%s-doctor" $service -}}
{{- $clusterName := include "headroom.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "doctor" $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:doctor
  labels:
    {{- include "headroom.labels" (list . "doctor") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events, nodes, services]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ .Release.Namespace | quote }}]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, storageclasses]
    verbs: [list]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $clusterName }}]
    verbs: [get]
  - apiGroups: [deckhouse.io]
    resources: [kubeschedulerwebhookconfigurations]
    resourceNames: [{{ $clusterName }}]
    verbs: [get]
  # A question about another account's rights, of which nothing is stored.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}:doctor
  labels:
    {{- include "headroom.labels" (list . "doctor") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" (printf "%s:doctor" $clusterName) $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "doctor" $name) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    resourceNames: [{{ $service }}, {{ $service }}-scheduler]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy, services/proxy]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "doctor" $name) | nindent 2 }}
{{ include "headroom.binding" (list . "Role" $name $name) }}
