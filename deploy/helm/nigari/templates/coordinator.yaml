{{- $labels := include "nigari.labels" (list . "coordinator") | fromYaml | toJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{ $labels }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ $labels }}
  ports:
    - {name: grpc, port: 7700}
    - {name: https, port: 7780}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{ $labels }}
spec:
  serviceName: {{ .Release.Name }}-coordinator
  replicas: {{ .Values.coordinator.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/scheme: https
        prometheus.io/port: "7780"
    spec:
      {{- include "nigari.pod" . | nindent 6 }}
      serviceAccountName: {{ quote .Values.coordinator.serviceAccountName }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $labels }}
      containers:
        - name: coordinator
          image: {{ quote .Values.image }}
          {{- include "nigari.container" . | nindent 10 }}
          args:
            - coordinator
            - -listen=0.0.0.0:7700
            - -http=0.0.0.0:7780
            - -tls-cert=/etc/nigari/cert.pem
            - -tls-key=/etc/nigari/key.pem
            - -data-dir=/var/lib/nigari
            {{- if .Values.valkey.enabled }}
            - -redis=redis://{{ .Release.Name }}-valkey:6379
            {{- end }}
            {{- range .Values.coordinator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ quote .Values.secrets.tokens }}}
          env:
            - {name: NIGARI_LOG_FORMAT, value: json}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7700}
            - {name: https, containerPort: 7780}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            periodSeconds: 5
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/nigari, readOnly: true}
            - {name: cache, mountPath: /var/lib/nigari}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: {{ quote .Values.secrets.tls }}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
