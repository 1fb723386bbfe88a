{{- $name := print .Release.Name "-coordinator" }}
{{- $labels := include "nigari.labels" (list . "coordinator") }}
{{- $backends := dict "dashboard" dict "grpc" dict }}
{{- with .Values.ingress.dashboard.host }}
{{- $_ := set $backends.dashboard . (dict "name" $name "port" (dict "name" "https")) }}
{{- end }}
{{- $hosts := .Values.ingress.grpc.hosts }}
{{- if and $hosts (ne (len (uniq $hosts)) (int .Values.coordinator.replicas)) }}
{{- fail "ingress.grpc.hosts needs one host for each coordinator, since callers find the leader by asking them all" }}
{{- end }}
{{- range $index, $host := $hosts }}
{{- $pod := printf "%s-%d" $name $index }}
{{- $_ := set $backends.grpc $host (dict "name" $pod "port" (dict "name" "grpc")) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $pod }}
  labels: {{ $labels }}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: {{ $pod }}}
  ports:
    - {name: grpc, port: 7700}
{{- end }}
{{- range $kind, $services := $backends }}
{{- if $services }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}-{{ $kind }}
  labels: {{ $labels }}
  annotations: {{ toJson (get $.Values.ingress $kind).annotations }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ keys $services | sortAlpha | toJson }}
      {{- with $.Values.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $host, $service := $services }}
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {{ toJson $service }}}}
    {{- end }}
{{- end }}
{{- end }}
