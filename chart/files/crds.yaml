---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: blockdevices.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: BlockDevice
    plural: blockdevices
    shortNames:
    - bd
    singular: blockdevice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.consumable
      name: Consumable
      type: boolean
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.path
      name: Path
      type: string
    - jsonPath: .status.actualVGNameOnTheNode
      name: VG
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A disk or partition that the node agent found.
        properties:
          status:
            description: What the node agent knows of the device.
            properties:
              actualVGNameOnTheNode:
                description: The volume group that uses the device, as LVM names it.
                type: string
              conditions:
                description: Consumable, with the reason if it is false.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consumable:
                description: Whether the device is blank, so that a volume group may take it.
                type: boolean
              fsType:
                description: LVM2_member for a physical volume, otherwise empty.
                type: string
              hotPlug:
                description: Whether the device is removable.
                type: boolean
              lvmVolumeGroupName:
                description: The LVMVolumeGroup resource that uses the device.
                type: string
              machineId:
                description: The node's /etc/machine-id.
                type: string
              model:
                description: The model that the disk reports.
                type: string
              nodeName:
                description: The node that has the device.
                type: string
              partUUID:
                description: The partition's UUID. Empty for a whole disk.
                type: string
              path:
                description: The device's path on the node, which may change at a reboot.
                type: string
              pvUUID:
                description: The UUID of the LVM physical volume on the device, if there is one.
                type: string
              rota:
                description: Whether the disk rotates.
                type: boolean
              serial:
                description: The serial number of the device, or of the disk that it is part of.
                type: string
              size:
                description: The device's capacity, as a quantity.
                type: string
              type:
                description: "The type that lsblk gives: disk, part, mpath, raid1 and so on."
                type: string
              vgUUID:
                description: The UUID of the volume group that uses the device.
                type: string
              wwn:
                description: The World Wide Name of the device, or of the disk that it is part of.
                type: string
            type: object
        title: BlockDevice
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: blockdevicefilters.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: BlockDeviceFilter
    plural: blockdevicefilters
    shortNames:
    - bdf
    singular: blockdevicefilter
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits which devices become BlockDevices. A device must pass every filter.
        properties:
          spec:
            description: Which devices pass the filter.
            properties:
              blockDeviceSelector:
                description: Tests the labels that a device would have as a BlockDevice.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there.
                    type: object
                type: object
            required:
            - blockDeviceSelector
            type: object
        required:
        - spec
        title: BlockDeviceFilter
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lvmvolumegroups.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: LVMVolumeGroup
    plural: lvmvolumegroups
    shortNames:
    - lvg
    singular: lvmvolumegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.local.nodeName
      name: Node
      type: string
    - jsonPath: .spec.actualVGNameOnTheNode
      name: VG
      type: string
    - jsonPath: .status.vgSize
      name: Size
      type: string
    - jsonPath: .status.vgFree
      name: Free
      type: string
    - jsonPath: .status.thinPoolReady
      name: ThinPools
      type: string
    - jsonPath: .status.configurationApplied
      name: Applied
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An LVM volume group on one node, with its thin pools.
        properties:
          spec:
            description: The group to make or to adopt.
            properties:
              actualVGNameOnTheNode:
                description: The name that LVM gives the group.
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              blockDeviceSelector:
                description: >-
                  The node's BlockDevices that make up the group. Devices can be added, but not
                  taken away.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there.
                    type: object
                type: object
              fileDevices:
                description: Files used as disks. Headroom's agent refuses a group that has any.
                items:
                  description: A file to use as a disk.
                  properties:
                    directory:
                      description: The directory on the node that holds the file.
                      type: string
                    name:
                      description: Tells the file from the group's others.
                      type: string
                    size:
                      description: The file's size, as a quantity.
                      type: string
                  required:
                  - directory
                  - name
                  - size
                  type: object
                maxItems: 32
                type: array
              local:
                description: Where the group is.
                properties:
                  nodeName:
                    description: The node that has the disks.
                    type: string
                    x-kubernetes-validations:
                    - message: cannot be changed
                      rule: self == oldSelf
                required:
                - nodeName
                type: object
              thinPools:
                description: >-
                  Pools for thin volumes. A pool can grow, and stays when it is dropped from this
                  list.
                items:
                  description: A thin pool to make.
                  properties:
                    allocationLimit:
                      default: 150%
                      description: >-
                        How large the pool's volumes may be together, as a percentage of the pool's
                        size.
                      pattern: ^[1-9][0-9]{2,3}%$
                      type: string
                    name:
                      description: The name that LVM gives the pool.
                      type: string
                    size:
                      description: A quantity, or a percentage of the group's size.
                      pattern: ^([0-9]+(\.[0-9]+)?(k|[MGTPE]|[KMGTPE]i)?|([1-9][0-9]?|100)%)$
                      x-kubernetes-int-or-string: true
                  required:
                  - name
                  - size
                  type: object
                type: array
              type:
                description: "Always Local: the disks belong to one node."
                enum:
                - Local
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
            required:
            - actualVGNameOnTheNode
            - type
            type: object
            x-kubernetes-validations:
            - message: a Local group needs local.nodeName
              rule: self.type != 'Local' || has(self.local)
            - message: a group needs blockDeviceSelector or fileDevices
              rule: >-
                has(self.blockDeviceSelector) || (has(self.fileDevices) &&
                size(self.fileDevices) > 0)
          status:
            description: The group as LVM last reported it.
            properties:
              allocatedSize:
                description: vgSize less vgFree.
                type: string
              conditions:
                description: >-
                  VGConfigurationApplied, VGReady, NodeReady and AgentReady, and Ready, which
                  sums them up.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configurationApplied:
                description: The status of the VGConfigurationApplied condition.
                type: string
              extentSize:
                description: Every volume's size is rounded up to a multiple of this.
                type: string
              nodes:
                description: The node that has the group, with its devices.
                items:
                  description: A node that has the group's disks.
                  properties:
                    devices:
                      description: The group's physical volumes on this node.
                      items:
                        description: One physical volume of a group.
                        properties:
                          blockDevice:
                            description: The name of its BlockDevice.
                            type: string
                          devSize:
                            description: The size of the device.
                            type: string
                          path:
                            description: The device's path on the node.
                            type: string
                          pvSize:
                            description: The part of the device that the group can use.
                            type: string
                          pvUUID:
                            description: The UUID that LVM gave the physical volume.
                            type: string
                        type: object
                      type: array
                    fileDevices:
                      description: Files used as disks. Headroom's agent reports none.
                      items:
                        description: A file that is used as a disk.
                        properties:
                          filePath:
                            description: The file's path on the node.
                            type: string
                          loopDevice:
                            description: The loop device that presents the file.
                            type: string
                          name:
                            description: As in the spec.
                            type: string
                          pvUUID:
                            description: The UUID that LVM gave the physical volume.
                            type: string
                          size:
                            description: The file's size, as a quantity.
                            type: string
                        type: object
                      type: array
                    name:
                      description: The node's name.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that was last applied or refused.
                format: int64
                type: integer
              phase:
                description: Whether a group can be used. Only a Ready group is offered to pods.
                enum:
                - Pending
                - Ready
                - NotReady
                - Terminating
                - ""
                type: string
              thinPoolReady:
                description: Thin pools that are ready, out of all.
                type: string
              thinPools:
                description: Every thin pool in the group, also one that the spec does not list.
                items:
                  description: A thin pool as LVM last reported it.
                  properties:
                    actualSize:
                      description: The space that the pool has for data.
                      type: string
                    allocatedSize:
                      description: The sum of the sizes of the pool's volumes and snapshots.
                      type: string
                    allocationLimit:
                      description: How large the pool's volumes may be together, as a percentage of actualSize.
                      pattern: ^[1-9][0-9]{2,3}%$
                      type: string
                    availableSpace:
                      description: actualSize times allocationLimit, less allocatedSize. May be negative.
                      type: string
                    message:
                      description: Why the pool is not ready.
                      type: string
                    name:
                      description: The pool's name in LVM.
                      type: string
                    ready:
                      description: Whether the pool is active and sound.
                      type: boolean
                    usedSize:
                      description: Space that holds data.
                      type: string
                  type: object
                type: array
              vgFree:
                description: Space left for thick volumes and thin pools.
                type: string
              vgSize:
                description: The group's capacity, as a quantity.
                type: string
              vgUUID:
                description: The UUID that LVM gave the group.
                type: string
            type: object
        required:
        - spec
        title: LVMVolumeGroup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lvmlogicalvolumes.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: LVMLogicalVolume
    plural: lvmlogicalvolumes
    shortNames:
    - llv
    singular: lvmlogicalvolume
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.lvmVolumeGroupName
      name: Group
      type: string
    - jsonPath: .spec.thin.poolName
      name: ThinPool
      type: string
    - jsonPath: .spec.actualLVNameOnTheNode
      name: LV
      type: string
    - jsonPath: .status.actualSize
      name: Size
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A thick or thin LVM logical volume.
        properties:
          spec:
            description: The volume to make.
            properties:
              actualLVNameOnTheNode:
                description: The name that LVM gives the volume.
                pattern: ^[a-z0-9]([-a-z0-9._]{0,251}[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              lvmVolumeGroupName:
                description: The LVMVolumeGroup resource that holds the volume.
                pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              size:
                description: |-
                  A quantity, or a percentage of the group's size (thick) or of the pool's allocation limit (thin).
                  A volume can grow, and never shrinks.
                pattern: ^([0-9]+(\.[0-9]+)?(k|[MGTPE]|[KMGTPE]i)?|([1-9][0-9]?|100)%)$
                x-kubernetes-int-or-string: true
              source:
                description: The thin volume to clone, or the snapshot to restore.
                properties:
                  kind:
                    description: LVMLogicalVolume to clone, or LVMLogicalVolumeSnapshot to restore.
                    enum:
                    - LVMLogicalVolume
                    - LVMLogicalVolumeSnapshot
                    type: string
                  name:
                    description: The name of that resource.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              thick:
                description: Allowed only for a Thick volume.
                properties:
                  contiguous:
                    description: Whether the volume must be one unbroken run of extents.
                    type: boolean
                type: object
              thin:
                description: Required for a Thin volume.
                properties:
                  poolName:
                    description: One of the group's thin pools.
                    minLength: 1
                    type: string
                required:
                - poolName
                type: object
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              type:
                description: >-
                  Thick takes its space from the group at once, and Thin from a thin pool as it
                  is written.
                enum:
                - Thick
                - Thin
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              volumeCleanup:
                description: How to erase the data before the volume is removed.
                enum:
                - RandomFillThreePass
                - RandomFillSinglePass
                - Discard
                type: string
            required:
            - actualLVNameOnTheNode
            - lvmVolumeGroupName
            - size
            - type
            type: object
            x-kubernetes-validations:
            - message: a Thin volume needs thin.poolName and cannot have thick
              rule: self.type != 'Thin' || (has(self.thin) && !has(self.thick))
            - message: thick.contiguous cannot be changed
              rule: >-
                self.?thick.?contiguous.hasValue() == oldSelf.?thick.?contiguous.hasValue() &&
                self.?thick.?contiguous.orValue(false) ==
                oldSelf.?thick.?contiguous.orValue(false)
            - message: volumeCleanup Discard is for Thick volumes only
              rule: self.type == 'Thick' || self.?volumeCleanup.orValue('') != 'Discard'
          status:
            description: How far the volume has come.
            properties:
              actualSize:
                description: The size that LVM reports.
                type: string
              conditions:
                description: Ready, which is true while the phase is Created.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              contiguous:
                description: True if the volume is one unbroken run of extents, and otherwise absent.
                type: boolean
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              phase:
                description: "How far a volume has come. Failed is not final: the agent tries again."
                enum:
                - Created
                - Pending
                - Cleaning
                - Resizing
                - Failed
                type: string
              reason:
                description: Why the volume is not Created.
                type: string
            type: object
        required:
        - spec
        title: LVMLogicalVolume
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lvmlogicalvolumesnapshots.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: LVMLogicalVolumeSnapshot
    plural: lvmlogicalvolumesnapshots
    shortNames:
    - llvs
    singular: lvmlogicalvolumesnapshot
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.lvmLogicalVolumeName
      name: Source
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.usedSize
      name: Used
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A snapshot of a thin LVMLogicalVolume.
        properties:
          spec:
            description: The snapshot to take.
            properties:
              actualSnapshotNameOnTheNode:
                description: The name that LVM gives the snapshot. By default, the resource's name.
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              lvmLogicalVolumeName:
                description: The LVMLogicalVolume resource to take the snapshot of.
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
            required:
            - lvmLogicalVolumeName
            type: object
          status:
            description: Where the snapshot lies, and how far it has come.
            properties:
              actualLVNameOnTheNode:
                description: The source volume, as LVM names it.
                type: string
              actualVGNameOnTheNode:
                description: The volume group, as LVM names it.
                type: string
              conditions:
                description: Ready, which is true once the snapshot is Created.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeName:
                description: The node that has the snapshot. It is written before the snapshot is taken.
                type: string
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              phase:
                description: How far a snapshot has come.
                enum:
                - Created
                - Pending
                - Failed
                type: string
              reason:
                description: Why the snapshot is not Created.
                type: string
              size:
                description: The size of the source when the snapshot was taken.
                type: string
              usedSize:
                description: Space that held data when the snapshot was taken.
                type: string
            type: object
        required:
        - spec
        title: LVMLogicalVolumeSnapshot
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lvmvolumegroupsets.storage.deckhouse.io
spec:
  group: storage.deckhouse.io
  names:
    kind: LVMVolumeGroupSet
    plural: lvmvolumegroupsets
    shortNames:
    - lvgset
    singular: lvmvolumegroupset
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.lvmVolumeGroupTemplate.actualVGNameOnTheNode
      name: VG
      type: string
    - jsonPath: .status.currentLVMVolumeGroupsCount
      name: Groups
      type: integer
    - jsonPath: .status.desiredLVMVolumeGroupsCount
      name: Nodes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An LVMVolumeGroup on each node that it selects. Deleting the set leaves its
          groups.
        properties:
          spec:
            description: The groups to make.
            properties:
              lvmVolumeGroupTemplate:
                description: >-
                  What each group is like. A change is passed on to the groups of the selected
                  nodes.
                properties:
                  actualVGNameOnTheNode:
                    description: The name that LVM gives the group on each node.
                    type: string
                    x-kubernetes-validations:
                    - message: cannot be changed
                      rule: self == oldSelf
                  blockDeviceSelector:
                    description: >-
                      The BlockDevices to format on each node. It must name them, with matchLabels,
                      In or Exists.
                    properties:
                      matchExpressions:
                        description: Expressions that must all hold.
                        items:
                          description: A test of one label.
                          properties:
                            key:
                              description: The label to test.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              type: array
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be there.
                        type: object
                    type: object
                  fileDevices:
                    description: Files used as disks. Headroom's agent refuses a set that has any.
                    items:
                      description: A file to use as a disk.
                      properties:
                        directory:
                          description: The directory on the node that holds the file.
                          type: string
                        name:
                          description: Tells the file from the group's others.
                          type: string
                        size:
                          description: The file's size, as a quantity.
                          type: string
                      required:
                      - directory
                      - name
                      - size
                      type: object
                    maxItems: 32
                    type: array
                  metadata:
                    description: What each group's metadata gets.
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        description: Added to each group. One that is dropped from here stays on the groups.
                        type: object
                    type: object
                  thinPools:
                    description: Pools for thin volumes.
                    items:
                      description: A thin pool to make.
                      properties:
                        allocationLimit:
                          default: 150%
                          description: >-
                            How large the pool's volumes may be together, as a percentage of the pool's
                            size.
                          pattern: ^[1-9][0-9]{2,3}%$
                          type: string
                        name:
                          description: The name that LVM gives the pool.
                          type: string
                        size:
                          description: A quantity, or a percentage of the group's size.
                          pattern: ^([0-9]+(\.[0-9]+)?(k|[MGTPE]|[KMGTPE]i)?|([1-9][0-9]?|100)%)$
                          x-kubernetes-int-or-string: true
                      required:
                      - name
                      - size
                      type: object
                    type: array
                  type:
                    description: "Always Local: the disks belong to one node."
                    enum:
                    - Local
                    type: string
                required:
                - actualVGNameOnTheNode
                - type
                type: object
              nodeSelector:
                description: The nodes that get a group. An empty selector matches all.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there.
                    type: object
                type: object
              strategy:
                description: "Always PerNode: one group on each selected node."
                enum:
                - PerNode
                type: string
            required:
            - lvmVolumeGroupTemplate
            - nodeSelector
            - strategy
            type: object
          status:
            description: >-
              Which of the selected nodes have their LVMVolumeGroup. Each group's own status
              tells whether it works.
            properties:
              conditions:
                description: Ready, which is true while the phase is Created.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              createdLVMVolumeGroups:
                description: The set's groups on the selected nodes.
                items:
                  description: One group of a set.
                  properties:
                    lvmVolumeGroupName:
                      description: The name of the LVMVolumeGroup.
                      type: string
                    nodeName:
                      description: The node that has it.
                      type: string
                  type: object
                type: array
              currentLVMVolumeGroupsCount:
                description: How many those are.
                format: int64
                type: integer
              desiredLVMVolumeGroupsCount:
                description: How many nodes are selected. It is 0 until one of them has a group.
                format: int64
                type: integer
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              phase:
                description: How far a set has come.
                enum:
                - Created
                - Pending
                - NotCreated
                - ""
                type: string
              reason:
                description: Why the set is not Created.
                type: string
            type: object
        required:
        - spec
        title: LVMVolumeGroupSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
