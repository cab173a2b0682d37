{{- $csi := include "headroom.csi" . | fromJson -}}
{{- if $csi.enabled -}}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: lvm.headroom.dev
  labels:
    {{- include "headroom.labels" (list . "csi-controller") | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: false
  # The extender judges space, and knows of volumes that are not yet made.
  storageCapacity: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent]
{{- if $csi.storageClass.name }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ $csi.storageClass.name | quote }}
  labels:
    {{- include "headroom.labels" (list . "csi-controller") | nindent 4 }}
  {{- if $csi.storageClass.default }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
  {{- end }}
provisioner: lvm.headroom.dev
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
{{- end }}
{{- end }}
