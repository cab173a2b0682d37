# Every driver, with the word HUNTER2 wherever a real cluster keeps something private.
apiVersion: v1
kind: NodeList
items:
  - metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, storage.deckhouse.io/sds-replicated-volume-node: ""}
      annotations: {capacity.topolvm.io/00default: "32212254720", bootstrap-token: HUNTER2}
      managedFields: [{manager: HUNTER2}]
    status: {addresses: [{address: HUNTER2}]}
  - metadata:
      name: n2
      labels: {kubernetes.io/hostname: n2, storage.deckhouse.io/sds-replicated-volume-node: ""}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroupList
items:
  - metadata: {name: vg1}
    status: {phase: Ready, nodes: [{name: n1}], vgSize: 100Gi, vgFree: 70Gi}
  - metadata: {name: vg2}
    status: {phase: Ready, nodes: [{name: n2}], vgSize: 100Gi, vgFree: 100Gi}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMLogicalVolume
metadata: {name: pv-db}
spec: {lvmVolumeGroupName: vg1, size: 20Gi}
status: {phase: Created, actualSize: 20Gi}
---
apiVersion: local.openebs.io/v1alpha1
kind: LVMNode
metadata: {name: n2, namespace: openebs}
volumeGroups: [{name: ebs, size: 50Gi, free: 40Gi}]
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec: {storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: c1, namespace: kube-system}
storageClassName: csi
nodeTopology: {matchLabels: {kubernetes.io/hostname: n1}}
capacity: 50Gi
maximumVolumeSize: 25Gi
---
apiVersion: storage.k8s.io/v1
kind: StorageClassList
items:
  - metadata: {name: thick, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: local.csi.storage.deckhouse.io
    volumeBindingMode: WaitForFirstConsumer
    parameters:
      local.csi.storage.deckhouse.io/lvm-type: Thick
      local.csi.storage.deckhouse.io/lvm-volume-groups: "[{name: vg1}, {name: vg2}]"
      csi.storage.k8s.io/provisioner-secret-name: HUNTER2
  - {metadata: {name: topo}, provisioner: topolvm.io, volumeBindingMode: WaitForFirstConsumer}
  - {metadata: {name: ebs}, provisioner: local.csi.openebs.io, volumeBindingMode: WaitForFirstConsumer, parameters: {volgroup: ebs}}
  - {metadata: {name: csi}, provisioner: csi.example.com, volumeBindingMode: WaitForFirstConsumer}
  - {metadata: {name: mirror}, provisioner: replicated.csi.storage.deckhouse.io, volumeBindingMode: WaitForFirstConsumer}
  - {metadata: {name: nfs}, provisioner: nfs.example.com, volumeBindingMode: WaitForFirstConsumer, parameters: {password: HUNTER2}}
---
apiVersion: deckhouse.io/v1alpha1
kind: ModuleConfigList
items:
  - {metadata: {name: sds-replicated-volume}, spec: {settings: {newControlPlane: true, token: HUNTER2}}}
  - {metadata: {name: HUNTER2}, spec: {settings: {licence: HUNTER2}}}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: ReplicatedStorageClass
metadata: {name: mirror}
spec: {storagePool: both, volumeAccess: Local}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: ReplicatedStoragePool
metadata: {name: both}
spec: {type: LVM, lvmVolumeGroups: [{name: vg1}, {name: vg2}]}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: ReplicatedVolume
metadata: {name: pv-mirror}
status: {datamesh: {sharedSecret: HUNTER2, members: [{type: Diskful, nodeName: n2}]}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotList
items: []
---
apiVersion: v1
kind: PersistentVolumeList
items:
  - metadata: {name: pv-db}
    spec:
      capacity: {storage: 20Gi}
      csi: {driver: local.csi.storage.deckhouse.io, volumeAttributes: {passphrase: HUNTER2}}
      nodeAffinity:
        required:
          nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]
  - metadata: {name: pv-mirror}
    spec: {capacity: {storage: 1Gi}, csi: {driver: replicated.csi.storage.deckhouse.io}}
---
apiVersion: v1
kind: PersistentVolumeClaimList
items:
  - metadata: {name: data-db-0, namespace: shop}
    spec: {storageClassName: thick, volumeName: pv-db, resources: {requests: {storage: 20Gi}}}
  - metadata: {name: coming, namespace: shop, annotations: {volume.kubernetes.io/selected-node: n2}}
    spec: {storageClassName: thick, resources: {requests: {storage: 15Gi}}}
  - metadata: {name: big, namespace: shop, annotations: {kubectl.kubernetes.io/last-applied-configuration: HUNTER2}}
    spec: {storageClassName: thick, resources: {requests: {storage: 90Gi}}}
  - metadata: {name: mirror, namespace: shop}
    spec: {storageClassName: mirror, volumeName: pv-mirror, resources: {requests: {storage: 1Gi}}}
  - metadata: {name: mixed-scratch, namespace: shop}
    spec: {storageClassName: topo, resources: {requests: {storage: 10Gi}}}
  - metadata: {name: piece, namespace: shop}
    spec: {storageClassName: csi, resources: {requests: {storage: 30Gi}}}
  - metadata: {name: share, namespace: shop}
    spec: {storageClassName: nfs, resources: {requests: {storage: 1Ti}}}
  - metadata: {name: restore, namespace: shop}
    spec: {storageClassName: ebs, dataSource: {kind: VolumeSnapshot, name: gone}, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: big, namespace: shop}
    spec:
      containers: [{name: main, args: [HUNTER2], env: [{name: PASSWORD, value: HUNTER2}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: big}}, {name: HUNTER2, secret: {secretName: HUNTER2}}]
  - metadata: {name: mixed, namespace: shop, annotations: {scheduler.deckhouse.io/extra-pvcs: piece, token: HUNTER2}}
    spec: {volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {metadata: {labels: {key: HUNTER2}}}}}]}
  - metadata: {name: mirror, namespace: shop}
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: mirror}}
        - {name: share, persistentVolumeClaim: {claimName: share}}
  - metadata: {name: restore, namespace: shop}
    spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: restore}}]}
---
apiVersion: v1
kind: Secret
metadata: {name: HUNTER2, namespace: shop}
stringData: {password: HUNTER2}
