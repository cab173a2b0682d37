# One pod with a volume of each kind: the README's claim, thin xfs and a raw device.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      schedulerName: headroom
      terminationGracePeriodSeconds: 1
      # Not root, so that writing depends on fsGroup. Group 6 owns the node's disks.
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000, supplementalGroups: [6]}
      containers:
        - name: db
          image: localhost/pause:local
          imagePullPolicy: Never
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: thin, mountPath: /thin}
          volumeDevices:
            - {name: raw, devicePath: /dev/raw}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
  volumeClaimTemplates:
    - metadata: {name: thin}
      spec:
        storageClassName: fast
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
    - metadata: {name: raw}
      spec:
        storageClassName: headroom
        volumeMode: Block
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
