{{- if .Values.valkey.enabled }}
{{- $selector := include "nigari.selector" (list . "valkey") }}
{{- $labels := include "nigari.labels" (list . "valkey") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-valkey
  labels: {{ $labels }}
spec:
  clusterIP: None
  selector: {{ $selector }}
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
    matchLabels: {{ $selector }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ include "nigari.selector" (list . "coordinator") }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-valkey
  labels: {{ $labels }}
spec:
  serviceName: {{ .Release.Name }}-valkey
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ include "nigari.labels" (list . "valkey" .Values.valkey.podLabels) }}
      annotations: {{ toJson .Values.valkey.podAnnotations }}
    spec:
      {{- include "nigari.pod" (list . .Values.valkey) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          {{- include "nigari.container" .Values.valkey | nindent 10 }}
          command: [valkey-server]
          args:
            [--dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
             --maxmemory, {{ quote .Values.valkey.maxmemory }}, --protected-mode, "no"]
          resources: {{ toJson .Values.valkey.resources }}
          readinessProbe:
            tcpSocket: {port: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "nigari.items" .Values.valkey.extraVolumeMounts | indent 12 }}
      volumes: {{ toJson .Values.valkey.extraVolumes }}
  {{- include "nigari.claim" .Values.valkey | nindent 2 }}
{{- end }}
