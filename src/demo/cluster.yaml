# The cluster that `headroom demo` serves: three database nodes, and the pods that wait for them.
---
apiVersion: v1
kind: Node
metadata: {name: db-1, labels: {kubernetes.io/hostname: db-1, topology.kubernetes.io/zone: a}}
---
apiVersion: v1
kind: Node
metadata: {name: db-2, labels: {kubernetes.io/hostname: db-2, topology.kubernetes.io/zone: b}}
---
apiVersion: v1
kind: Node
metadata: {name: db-3, labels: {kubernetes.io/hostname: db-3, topology.kubernetes.io/zone: c}}
---
# Holds the archive, and 80Gi that someone made by hand.
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroup
metadata: {name: vg-db-1}
status:
  phase: Ready
  nodes: [{name: db-1}]
  vgSize: 500Gi
  vgFree: 120Gi
---
# Its thin pool takes 200Gi of the group, and may be overprovisioned to 300Gi.
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroup
metadata: {name: vg-db-2}
status:
  phase: Ready
  nodes: [{name: db-2}]
  vgSize: 500Gi
  vgFree: 300Gi
  thinPools: [{name: fast, actualSize: 200Gi, usedSize: 35Gi, allocatedSize: 120Gi, availableSpace: 180Gi}]
---
# Empty.
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroup
metadata: {name: vg-db-3}
status:
  phase: Ready
  nodes: [{name: db-3}]
  vgSize: 250Gi
  vgFree: 250Gi
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMLogicalVolume
metadata: {name: pvc-archive}
spec: {lvmVolumeGroupName: vg-db-1, size: 300Gi}
status: {phase: Created, actualSize: 300Gi}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMLogicalVolume
metadata: {name: pvc-sessions}
spec: {lvmVolumeGroupName: vg-db-2, size: 120Gi, thin: {poolName: fast}}
status: {phase: Created, actualSize: 120Gi}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lvm-thick}
provisioner: local.csi.storage.deckhouse.io
volumeBindingMode: WaitForFirstConsumer
parameters:
  local.csi.storage.deckhouse.io/lvm-type: Thick
  local.csi.storage.deckhouse.io/lvm-volume-groups: "[{name: vg-db-1}, {name: vg-db-2}, {name: vg-db-3}]"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lvm-thin}
provisioner: local.csi.storage.deckhouse.io
volumeBindingMode: WaitForFirstConsumer
parameters:
  local.csi.storage.deckhouse.io/lvm-type: Thin
  local.csi.storage.deckhouse.io/lvm-volume-groups: "[{name: vg-db-2, thin: {poolName: fast}}]"
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pvc-archive}
spec:
  capacity: {storage: 300Gi}
  csi: {driver: local.csi.storage.deckhouse.io}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [db-1]}]}]
---
# Three replicas, each with two claims that must fit one node together.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-postgres-0, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 110Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wal-postgres-0, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 50Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: postgres-0, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-postgres-0}}
    - {name: wal, persistentVolumeClaim: {claimName: wal-postgres-0}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-postgres-1, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 110Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wal-postgres-1, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 50Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: postgres-1, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-postgres-1}}
    - {name: wal, persistentVolumeClaim: {claimName: wal-postgres-1}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-postgres-2, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 110Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wal-postgres-2, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 50Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: postgres-2, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-postgres-2}}
    - {name: wal, persistentVolumeClaim: {claimName: wal-postgres-2}}
---
# Thin.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-redis-0, namespace: shop}
spec: {storageClassName: lvm-thin, resources: {requests: {storage: 100Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: redis-0, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-redis-0}}
---
# Too large for any node.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-warehouse-0, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 400Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: warehouse-0, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-warehouse-0}}
---
# Restarts on the volume that it has, which needs no new space.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-archive-0, namespace: shop}
spec: {storageClassName: lvm-thick, resources: {requests: {storage: 300Gi}}, volumeName: pvc-archive}
---
apiVersion: v1
kind: Pod
metadata: {name: archive-0, namespace: shop}
spec:
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data-archive-0}}
