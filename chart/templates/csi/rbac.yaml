{{- $csi := include "headroom.csi" . | fromJson -}}
{{- if $csi.enabled -}}
{{- $controller := printf "%s-csi-controller" (include "headroom.name" .) -}}
{{- $clusterName := include "headroom.clusterName" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:csi-controller
  labels:
    {{- include "headroom.labels" (list . "csi-controller") | nindent 4 }}
rules:
  # The driver.
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups]
    verbs: [get, list, watch]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmlogicalvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmlogicalvolumesnapshots]
    verbs: [get, list, watch{{ if $csi.snapshots }}, create, delete{{ end }}]
  # The provisioner and the resizer. The driver also reads claims and classes.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if $csi.snapshots }}
  # The snapshotter, and the provisioner when it restores.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, update]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [update, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:csi-node
  labels:
    {{- include "headroom.labels" (list . "csi-node") | nindent 4 }}
rules:
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmlogicalvolumes]
    verbs: [get, list, patch]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups]
    verbs: [get]
{{- range $component := list "csi-controller" "csi-node" }}
{{- $account := printf "%s-%s" (include "headroom.name" $) $component }}
{{- $role := printf "%s:%s" $clusterName $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list $ $component $account) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "headroom.labels" (list $ $component) | nindent 4 }}
{{ include "headroom.binding" (list $ "ClusterRole" $role $account) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "csi-controller" $controller) | nindent 2 }}
# Kubernetes cannot limit `create` to a name. The sidecars name their Leases after the driver.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - lvm-headroom-dev
      - external-resizer-lvm-headroom-dev
      {{- if $csi.snapshots }}
      - external-snapshotter-leader-lvm-headroom-dev
      {{- end }}
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "csi-controller" $controller) | nindent 2 }}
{{ include "headroom.binding" (list . "Role" $controller $controller) }}
{{- end }}
