{{- $selector := include "nigari.selector" (list . "coordinator") }}
{{- $labels := include "nigari.labels" (list . "coordinator") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{ $labels }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ $selector }}
  ports:
    - {name: grpc, port: 7700}
    - {name: https, port: 7780}
    - {name: metrics, port: 7790}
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
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ include "nigari.labels" (list . "coordinator" .Values.coordinator.podLabels) }}
      {{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" "7790" }}
      annotations: {{ merge dict .Values.coordinator.podAnnotations $scraping | toJson }}
    spec:
      {{- include "nigari.pod" (list . .Values.coordinator) | nindent 6 }}
      serviceAccountName: {{ quote .Values.coordinator.serviceAccountName }}
      {{- if not .Values.coordinator.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $selector }}
      {{- end }}
      containers:
        - name: coordinator
          image: {{ quote .Values.image }}
          {{- include "nigari.container" .Values.coordinator | nindent 10 }}
          args:
            - coordinator
            - -listen=0.0.0.0:7700
            - -http=0.0.0.0:7780
            - -metrics=0.0.0.0:7790
            - -tls-cert=/etc/nigari/cert.pem
            - -tls-key=/etc/nigari/key.pem
            - -data-dir=/var/lib/nigari
            {{- if .Values.secrets.namedTokens }}
            - -tokens=/etc/nigari-tokens/tokens.toml
            {{- end }}
            {{- if .Values.valkey.enabled }}
            - -redis=redis://{{ .Release.Name }}-valkey:6379
            {{- end }}
            {{- range .Values.coordinator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ quote .Values.secrets.tokens }}}
            {{- include "nigari.items" .Values.coordinator.envFrom | indent 12 }}
          env:
            - {name: NIGARI_LOG_FORMAT, value: json}
            {{- include "nigari.items" .Values.coordinator.env | indent 12 }}
          ports:
            - {name: grpc, containerPort: 7700}
            - {name: https, containerPort: 7780}
            - {name: metrics, containerPort: 7790}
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
            {{- if .Values.secrets.namedTokens }}
            - {name: tokens, mountPath: /etc/nigari-tokens, readOnly: true}
            {{- end }}
            {{- include "nigari.items" .Values.coordinator.extraVolumeMounts | indent 12 }}
      volumes:
        - name: tls
          secret: {secretName: {{ quote .Values.secrets.tls }}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.secrets.namedTokens }}
        - name: tokens
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- include "nigari.items" .Values.coordinator.extraVolumes | indent 8 }}
