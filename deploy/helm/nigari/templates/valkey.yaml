{{- if .Values.valkey.enabled }}
{{- $labels := include "nigari.labels" (list . "valkey") | fromYaml | toJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-valkey
  labels: {{ $labels }}
spec:
  clusterIP: None
  selector: {{ $labels }}
  ports:
    - {name: redis, port: 6379}
---
# It has no password, and workers run their users' code, so only coordinators may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-valkey
  labels: {{ $labels }}
spec:
  podSelector:
    matchLabels: {{ $labels }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ include "nigari.labels" (list . "coordinator") | fromYaml | toJson }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-valkey
  labels: {{ $labels }}
spec:
  serviceName: {{ .Release.Name }}-valkey
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "nigari.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          {{- include "nigari.container" . | nindent 10 }}
          command: [valkey-server]
          args:
            [--dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
             --protected-mode, "no"]
          readinessProbe:
            tcpSocket: {port: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- include "nigari.claim" .Values.valkey | nindent 2 }}
{{- end }}
