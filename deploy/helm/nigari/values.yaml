# Built from deploy/image, and pushed where the nodes can pull it.
image: nigari:0.1.0
imagePullSecrets: []

# Both come from the files of `nigari cluster credentials`.
secrets:
  # The variables of coordinator.env.
  tokens: nigari-tokens
  # ca.pem, cert.pem and key.pem.
  tls: nigari-tls

coordinator:
  replicas: 2
  # It needs access to the state's backend.
  serviceAccountName: default
  extraArgs: []
  env: []
  resources:
    requests: {cpu: 500m, memory: 1Gi}

worker:
  # Without autoscaling.
  replicas: 3
  slots: 10
  pool: default
  # It needs the providers' cloud credentials.
  serviceAccountName: default
  env: []
  envFrom: []
  # How long a worker that is stopped may take to finish its changes.
  drainSeconds: 7200
  # For its outbox and its cache of providers.
  storage: 10Gi
  storageClassName: null
  resources:
    requests: {cpu: 500m, memory: 2Gi}
  # It needs an adapter that serves nigari_queue_depth and nigari_busy_slots as external metrics.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 20
    # Workers are added while more calls than this wait for each one.
    queuedPerWorker: 5
    scaleDownAfterSeconds: 600

# To use a Redis of your own, turn this off, and add NIGARI_REDIS to the secret with the tokens.
valkey:
  enabled: true
  image: valkey/valkey:9
  storage: 10Gi
  storageClassName: null
