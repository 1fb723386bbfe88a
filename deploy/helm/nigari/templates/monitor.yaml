{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{ include "nigari.labels" (list . "coordinator" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{ include "nigari.selector" (list . "coordinator") }}
  endpoints:
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
