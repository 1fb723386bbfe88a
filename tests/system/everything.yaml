# Values that use every part of the chart.
labels: {team: platform}
secrets: {namedTokens: named}
coordinator: &placed
  podLabels: {tier: control}
  podAnnotations: {example.com/note: "a: b"}
  nodeSelector: {zone: one}
  tolerations: [{key: infra, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
  priorityClassName: high
  extraVolumes: [{name: extra, configMap: {name: extra}}]
  extraVolumeMounts: [{name: extra, mountPath: /extra}]
worker: *placed
valkey:
  <<: *placed
  maxmemory: 512mb
extraPools:
  payments:
    replicas: 0
    slots: 4
    extraArgs: [-max-providers=2]
    token: {secretName: payments, key: NIGARI_TOKEN}
  web:
    autoscaling: {enabled: true}
ingress:
  className: nginx
  tlsSecretName: public
  dashboard: {host: nigari.example.test}
  grpc: {hosts: [one.example.test, two.example.test]}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
