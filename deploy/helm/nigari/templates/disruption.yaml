{{- range prepend (include "nigari.pools" . | fromJson | keys | sortAlpha) "coordinator" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{ include "nigari.labels" (list $ .) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "nigari.selector" (list $ .) }}
{{- end }}
