{{- range $component, $pool := include "nigari.pools" . | fromJson }}
{{- if $pool.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels: {{ include "nigari.labels" (list $ $component) }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $.Release.Name }}-{{ $component }}}
  minReplicas: {{ int $pool.autoscaling.minReplicas }}
  maxReplicas: {{ int $pool.autoscaling.maxReplicas }}
  # The larger demand wins. A queue adds workers, and busy slots keep them once the queue is empty.
  metrics:
    - type: External
      external:
        metric: {name: nigari_pool_queue_depth, selector: {matchLabels: {pool: {{ quote $pool.pool }}}}}
        target: {type: AverageValue, averageValue: {{ quote $pool.autoscaling.queuedPerWorker }}}
    - type: External
      external:
        metric: {name: nigari_pool_busy_slots, selector: {matchLabels: {pool: {{ quote $pool.pool }}}}}
        target: {type: AverageValue, averageValue: {{ quote $pool.slots }}}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: {{ int $pool.autoscaling.scaleDownAfterSeconds }}
{{- end }}
{{- end }}
