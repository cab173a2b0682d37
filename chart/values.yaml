# No image is published: build one from the Dockerfile and push it to a registry of yours.
image:
  repository: headroom
  # Empty means the chart's appVersion.
  tag: ""
  # As sha256:..., in place of the tag. Every image of the chart takes one.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of the Service, and the prefix of the other objects. Empty derives it from the release.
fullnameOverride: ""
clusterDomain: cluster.local

# Labels for every object, and for every pod. The chart's own cannot be replaced.
commonLabels: {}
podLabels: {}

# enforce, or empty: refuse what does not fit.
# observe: refuse nothing, and list each claim that went where enforcing would have refused it.
mode: ""

# The provisioners whose claims Headroom holds space for. Its permissions follow this list.
# csi.enabled adds lvm.headroom.dev.
drivers:
  - local.csi.storage.deckhouse.io
  - replicated.csi.storage.deckhouse.io

# Keys of the service's configuration file, such as strategy, spare or log-level. The chart sets
# the addresses, the files, the drivers, the guard and leader election itself.
config: {}

# One replica leads and the others forward to it.
replicas: 2
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi
# The timing of the probes, as in {startup: {failureThreshold: 300}}. The others are readiness and liveness.
probes: {}

# These apply to the service, the bundled scheduler, the CSI controller and the certificate Jobs.
# With no priorityClassName, they get the chart's own class: no ordinary pod preempts them, and they preempt none.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

scheduler:
  # deckhouse: register with the cluster's scheduler through a KubeSchedulerWebhookConfiguration.
  # bundled:   run a second kube-scheduler, which pods choose with schedulerName.
  # external:  neither; configure your own with `headroom scheduler-config`.
  # auto:      deckhouse where its API exists, and otherwise bundled.
  mode: auto
  # How much Headroom's scores count beside the scheduler's own.
  weight: 5
  # The scheduler's requests a second, and at once. At its own defaults of 50 and 100, a claim's pin waits
  # behind every earlier binding. Deckhouse's scheduler cannot be configured from here.
  qps: 1000
  burst: 2000
  deckhouse:
    # Let Headroom veto preemptions that would not free space. Older Deckhouse releases reject the field.
    preempt: false
  bundled:
    # What pods put in spec.schedulerName.
    name: headroom
    # Give that name to new pods that have managed claims and name no scheduler, by a webhook that fails open.
    # It is called at guard.port, and is off in observe mode.
    adoptPods: false
    replicas: 2
    probes: {}
    image:
      repository: registry.k8s.io/kube-scheduler
      # Empty means the cluster's version.
      tag: ""
      digest: ""
      pullPolicy: IfNotPresent
    resources:
      requests:
        cpu: 100m
        memory: 128Mi

# An admission webhook, with which the API server has Headroom check each claim's pin and each resize.
guard:
  enabled: true
  # While Headroom cannot be asked. Ignore lets those writes through. Fail denies them, for every driver's claims.
  failurePolicy: Ignore
  # For a resize that does not fit: warn, or deny.
  resizes: warn
  # The port that serves only the webhook. Firewalls of managed clusters commonly let the control plane reach this one.
  port: 10250
  # For a certificate that names another Service than the chart's: that Service. It must be in the release's
  # namespace and lead from port 8099 to Headroom's API port, which is then called in place of the port above.
  serviceName: ""

tls:
  # hook:         a Job makes a CA and a certificate, and a daily CronJob renews them.
  # cert-manager: cert-manager does.
  # secret:       you do, in the Secret below.
  mode: hook
  # The life of a certificate from the hook or cert-manager. It is renewed with a third left.
  days: 365
  # For mode secret: a Secret in the release's namespace with ca.crt, tls.crt and tls.key.
  secretName: ""
  # For mode cert-manager: an issuer that fills ca.crt, as {name, kind, group}. Empty makes a private CA.
  issuerRef: {}
  # Serve only callers whose certificate the same CA signed. Deckhouse's scheduler has none.
  verifyClients: false

crds:
  # Install the LVM resource definitions. Deckhouse has its own. They stay after an uninstall.
  # null means whenever csi.enabled is set.
  install: null

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may call the API, besides the replicas, the bundled scheduler and the CSI controller.
  # A scheduler on the host's network needs an ipBlock.
  apiFrom: []
  # Peers that may call the guard's port. Empty means everyone; the API server needs an ipBlock.
  admissionFrom: []
  # Peers that may read metrics. Empty means everyone.
  metricsFrom: []

verticalPodAutoscaler:
  enabled: false
  updateMode: Initial

monitoring:
  # For the Prometheus Operator. The labels are those that your Prometheus selects by.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The CSI driver lvm.headroom.dev, which turns claims into mounted volumes. It brings the agent with it, and its
# node pods take the agent's image, nodeSelector, tolerations and priorityClassName.
csi:
  enabled: false
  # A class of thick ext4 volumes in any group. An empty name makes none.
  storageClass:
    name: headroom
    # Use it for claims that name no class.
    default: false
  # Run csi-snapshotter. The cluster must have the VolumeSnapshot definitions and their controller.
  snapshots: false
  # The kubelet's --root-dir.
  kubeletDir: /var/lib/kubelet
  # Of the controller. Each sidecar elects a leader.
  replicas: 2
  # Of the driver's containers: startup and liveness.
  probes: {}
  # For each container. No memory limit: mkfs counts against it, and the sidecars grow with the cluster.
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  images:
    provisioner:
      repository: registry.k8s.io/sig-storage/csi-provisioner
      tag: v6.2.1
      pullPolicy: IfNotPresent
    resizer:
      repository: registry.k8s.io/sig-storage/csi-resizer
      tag: v2.1.0
      pullPolicy: IfNotPresent
    snapshotter:
      repository: registry.k8s.io/sig-storage/csi-snapshotter
      tag: v8.6.0
      pullPolicy: IfNotPresent
    registrar:
      repository: registry.k8s.io/sig-storage/csi-node-driver-registrar
      tag: v2.17.0
      pullPolicy: IfNotPresent

# The node agent, which runs LVM on each node. Leave it off where Deckhouse runs its own.
agent:
  enabled: false
  # Built from the Dockerfile's target "agent".
  image:
    repository: headroom-agent
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # Leaves groups' phases and LVMVolumeGroupSets to Deckhouse's central controller, and labels the pods for it.
  externalController: false
  podLabels: {}
  probes: {}
  # More flags of `headroom agent`, such as --rescan-interval=10s.
  extraArgs: []
  # Choose the nodes that have lvm2 installed.
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  # Empty means the chart's own class.
  priorityClassName: ""
  # No memory limit: the LVM commands count against it, and must not be killed halfway.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
