{{- $name := include "headroom.name" . -}}
{{- $clusterName := include "headroom.clusterName" . -}}
{{- $local := "local.csi.storage.deckhouse.io" -}}
{{- $replicated := "replicated.csi.storage.deckhouse.io" -}}
{{- $own := "lvm.headroom.dev" -}}
{{- $drivers := include "headroom.drivers" . | fromJsonArray -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes, pods]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshotcontents]
    verbs: [list, watch]
  {{- if or (has $local $drivers) (has $replicated $drivers) (has $own $drivers) }}
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups, lvmlogicalvolumes, lvmlogicalvolumesnapshots]
    verbs: [list, watch]
  {{- end }}
  {{- if has $replicated $drivers }}
  - apiGroups: [storage.deckhouse.io]
    resources: [replicatedstorageclasses, replicatedstoragepools, replicatedvolumes]
    verbs: [list, watch]
  - apiGroups: [deckhouse.io]
    resources: [moduleconfigs]
    verbs: [list, watch]
  {{- end }}
  {{- range list "topolvm.io" "topolvm.cybozu.com" }}
  {{- if has . $drivers }}
  - apiGroups: [{{ . }}]
    resources: [logicalvolumes]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- if has "local.csi.openebs.io" $drivers }}
  - apiGroups: [local.openebs.io]
    resources: [lvmnodes, lvmvolumes, lvmsnapshots]
    verbs: [list, watch]
  {{- end }}
  {{- if without $drivers $local $replicated $own "topolvm.io" "topolvm.cybozu.com" "local.csi.openebs.io" }}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csistoragecapacities]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" $clusterName $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
# Kubernetes cannot limit `create` to a name.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - {{ $name }}-capacities
      - {{ $name }}-offers
      {{- range until 16 }}
      - {{ $name }}-reservations-{{ . }}
      {{- end }}
    verbs: [get, update]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    resourceNames: [{{ $name }}-wake]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
{{ include "headroom.binding" (list . "Role" $name $name) }}
{{- if or (has $local $drivers) (has $replicated $drivers) (has $own $drivers) }}
---
# To mark the groups of a node agent that is gone. It does not depend on agent.enabled, since the agent may have been
# uninstalled. This is the service's only write outside its namespace, and it works without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:overseer
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [storage.deckhouse.io]
    resources: [lvmvolumegroups/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}:overseer
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
{{ include "headroom.binding" (list . "ClusterRole" (printf "%s:overseer" $clusterName) $name) }}
{{- end }}
