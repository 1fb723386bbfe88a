{{- if .Values.worker.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{ include "nigari.labels" (list . "worker") | fromYaml | toJson }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ .Release.Name }}-worker}
  minReplicas: {{ .Values.worker.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.worker.autoscaling.maxReplicas }}
  # The larger demand wins. A queue adds workers, and busy slots keep them once the queue is empty.
  metrics:
    - type: External
      external:
        metric: {name: nigari_queue_depth}
        target: {type: AverageValue, averageValue: {{ quote .Values.worker.autoscaling.queuedPerWorker }}}
    - type: External
      external:
        metric: {name: nigari_busy_slots}
        target: {type: AverageValue, averageValue: {{ quote .Values.worker.slots }}}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: {{ .Values.worker.autoscaling.scaleDownAfterSeconds }}
{{- end }}
