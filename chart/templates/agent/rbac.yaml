{{- if include "headroom.hasAgent" . -}}
{{- $name := printf "%s-agent" (include "headroom.name" .) -}}
{{- $role := printf "%s:agent" (include "headroom.clusterName" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "agent" $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "headroom.labels" (list . "agent") | nindent 4 }}
rules:
  - apiGroups: [storage.deckhouse.io]
    resources: [blockdevices]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [storage.deckhouse.io]
    resources: [blockdevicefilters]
    verbs: [list, watch]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroupsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmlogicalvolumes, lvmlogicalvolumesnapshots]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.deckhouse.io]
    resources:
      - lvmvolumegroups/status
      - lvmvolumegroupsets/status
      - lvmlogicalvolumes/status
      - lvmlogicalvolumesnapshots/status
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "headroom.labels" (list . "agent") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" $role $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "agent" $name) | nindent 2 }}
# Each agent's Lease is named after its node, so the names cannot be listed here.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "agent" $name) | nindent 2 }}
{{ include "headroom.binding" (list . "Role" $name $name) }}
{{- end }}
