# Built from deploy/image, and pushed where the nodes can pull it.
image: nigari:0.1.0
imagePullSecrets: []

# Added to every object and pod.
labels: {}

secrets:
  # The variables of coordinator.env, from `nigari cluster credentials`.
  tokens: nigari-tokens
  # ca.pem, cert.pem and key.pem, from the same. Coordinators take up a new certificate without a restart.
  tls: nigari-tls
  # One with tokens.toml, from `nigari cluster token`. Coordinators take up its changes without a restart.
  namedTokens: null

coordinator:
  replicas: 2
  # It needs access to the state's backend.
  serviceAccountName: default
  extraArgs: []
  env: []
  envFrom: []
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    # One run may use a third of this.
    limits: {memory: 4Gi}
  # These two are laid over the chart's own, which meet the "restricted" Pod Security Standard.
  podSecurityContext: {}
  securityContext: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Without any, coordinators prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: null
  extraVolumes: []
  extraVolumeMounts: []

worker:
  # Without autoscaling.
  replicas: 3
  slots: 10
  pool: default
  # Where its token is. Without a name, in the secret with the tokens.
  token: {secretName: null, key: NIGARI_WORKER_TOKEN}
  # It needs the providers' cloud credentials.
  serviceAccountName: default
  extraArgs: []
  env: []
  envFrom: []
  # How long a worker that is stopped may take to finish its changes.
  drainSeconds: 7200
  # For its outbox and its cache of providers.
  storage: 10Gi
  storageClassName: null
  resources:
    requests: {cpu: 500m, memory: 2Gi}
  # Absolute paths into a run's files need a seccompProfile that allows user namespaces.
  podSecurityContext: {}
  securityContext: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: null
  extraVolumes: []
  extraVolumeMounts: []
  # It needs an adapter that serves nigari_pool_queue_depth and nigari_pool_busy_slots as external metrics.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 20
    # Workers are added while more calls than this wait for each one.
    queuedPerWorker: 5
    scaleDownAfterSeconds: 600

# Further pools, by name. Each has the settings of `worker`, its credentials too, except for those that it gives:
#   payments: {replicas: 2, serviceAccountName: payments, token: {secretName: payments, key: NIGARI_TOKEN}}
extraPools: {}

# The annotations are those of ingress-nginx. Another controller needs its own for the same.
ingress:
  className: null
  # The certificate for the hosts below. Without one, the controller's default.
  tlsSecretName: null
  dashboard:
    # Without one there is no Ingress for the dashboard.
    host: null
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
      # A standby answers 503 and does nothing, so the request may go on to the leader.
      nginx.ingress.kubernetes.io/proxy-next-upstream: error http_503 non_idempotent
  grpc:
    # One for each coordinator, for clients and workers outside. Without any there is no Ingress for them.
    hosts: []
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: GRPCS
      nginx.ingress.kubernetes.io/proxy-body-size: "0"

# For the Prometheus operator. Other installations can scrape by the pods' prometheus.io annotations.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

# To use a Redis of your own, turn this off, and add NIGARI_REDIS to the secret with the tokens.
valkey:
  enabled: true
  image: valkey/valkey:9
  storage: 10Gi
  storageClassName: null
  # Past this it refuses writes. Keep the container's limit at twice as much, for rewriting the append-only file.
  maxmemory: 2gb
  resources:
    requests: {cpu: 250m, memory: 2Gi}
    limits: {memory: 4Gi}
  podSecurityContext: {}
  securityContext: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: null
  extraVolumes: []
  extraVolumeMounts: []
