image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: bindery
  # Empty for the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 3
# The roles follow this list. Add `resources` to serve ManagedResources, and `addons` to install add-ons.
controllers: [binding, transport, member, status]
wdsName: wds1
# Deliver only from these groups, such as [core, apps]. Empty means all, with rights on everything.
# ConfigMaps and Secrets can follow their workloads only if core is among them.
apiGroups: []
# Deliver only from this namespace, which must exist. Rights on workloads are then granted there alone.
restrictToNamespace: ''
holdRemovals: false
# Durations such as 10m. Empty for the flags' defaults: never, and 10s.
resyncPeriod: ''
readinessProbeInterval: ''
# Null for no limit.
maxNumRequeues: null
numThreads: null
# Writes a JSON line to stdout for each addition and removal. Logs go to stderr.
auditLog: false
logLevel: info
# More flags for `bindery run`, such as --lease-duration=5s.
extraArgs: []

# A dedicated hub beside the replicas: an API server that stores workloads, and runs none. Choose it when you install.
hub:
  enabled: false
  # https://HOST[:PORT], by which users reach the Service. Its host is put in the hub's certificate.
  url: ''
  service: { type: ClusterIP, annotations: {} }
  # The claim outlives the release. Without a storageClass it has the cluster's default.
  persistence: { size: 8Gi, storageClass: '', existingClaim: '' }
  # If false, create the Secret yourself, as you must where the chart cannot read it back, such as with Argo CD.
  createKeys: true
  etcd:
    image: registry.k8s.io/etcd:3.6.4-0
    extraArgs: []
    resources:
      requests: { cpu: 100m, memory: 256Mi }
  apiServer:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    extraArgs: []
    resources:
      requests: { cpu: 200m, memory: 512Mi }
  controllerManager:
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    extraArgs: []
    resources:
      requests: { cpu: 20m, memory: 64Mi }

# The server with workloads and policies. Without a Secret, the cluster that Bindery runs in.
wds:
  kubeconfigSecret: { name: '', key: kubeconfig }
# The server with clusters and mailboxes. Without a Secret, the WDS.
its:
  kubeconfigSecret: { name: '', key: kubeconfig }

# For the `resources` controller.
managedResources:
  # Where they are read, or ['*']. Whoever may write one there holds Bindery's rights on the target.
  namespaces: []
  # The server for their objects. Without a Secret, the WDS.
  targetKubeconfigSecret: { name: '', key: kubeconfig }
  # A ClusterRole to bind if the target is this cluster. It needs get, list, watch, create, patch and delete on each
  # type in the manifests. Without one, the chart grants no right to apply anything.
  targetClusterRole: ''
  class: resources
  clusterId: ''
  alwaysUpdate: false
  workers: 5
  syncPeriod: 1m
  garbageCollector: { enabled: false, period: 1h, minAge: 10m }

webhooks:
  # Refuses invalid policies and the like when they are written.
  validating: false
  # Fills in defaults.
  mutating: false
  # On each Pod. Their Service has port 443.
  port: 9443
  serviceType: ClusterIP
  # https://HOST:PORT, if the WDS cannot reach that Service by its name. TLS must pass through to the Pods.
  url: ''

rbac:
  create: true
  # If false, apply k8s/crds yourself.
  writeCrds: true
  # Lets `status` write members' status into the hub's objects. The right covers any other change to them too.
  patchWorkloads: true
  # Lets Bindery patch the Namespace kube-system, where it stores an automatic hold. Unset, it follows patchWorkloads.
  # storeHolds: true
  # Makes a ValidatingAdmissionPolicy that keeps a rollout's operators from skipping its gates. It needs Kubernetes 1.30.
  guardPolicyStates: true

redis:
  # Either of these names a Redis of yours, and turns the bundled one off. A URL with a password needs the Secret.
  url: ''
  urlSecret: { name: '', key: url }
  # For the bundled Redis too, which otherwise gets a generated password.
  passwordSecret: { name: '', key: password }
  # The certificates to trust for rediss://.
  caSecret: { name: '', key: ca.crt }
  bundled:
    image: redis:8-alpine
    networkPolicy: true
    resources:
      requests: { cpu: 20m, memory: 32Mi }
      limits: { memory: 128Mi }

inspection:
  # With a token, inspection is on the Service. Without, it is on each Pod's loopback.
  tokenSecret: { name: '', key: token }

resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # For each replica, on average. Its work runs on one thread, so keep this well under one core.
  targetCPU: 500m
  # If set, it replaces targetCPU by a percentage of resources.requests.cpu.
  targetCPUUtilizationPercentage: null
  # For each replica, on average. Empty for half of resources.limits.memory.
  targetMemory: ''
  # Replaces the chart's own, which doubles the replicas at most every 3 minutes and removes one at most every 5.
  behavior: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Replicas are spread over each of these, where they can be.
topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
podAnnotations: {}
# `fixed` gives each Pod a user id, and `assigned` leaves that to the cluster. `auto` is `assigned` on OpenShift alone.
userIds: auto
# These three apply to the bundled Redis and the hub too.
nodeSelector: {}
tolerations: []
priorityClassName: ''
