{{- $labels := include "nigari.labels" (list . "worker") | fromYaml | toJson }}
# A StatefulSet, so that a worker finds its outbox again. It opens no port, so it has no probe and no Service.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{ $labels }}
spec:
  serviceName: {{ .Release.Name }}-worker
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "nigari.pod" . | nindent 6 }}
      serviceAccountName: {{ quote .Values.worker.serviceAccountName }}
      terminationGracePeriodSeconds: {{ int .Values.worker.drainSeconds }}
      # The pod's pause process then reaps what provisioners leave behind.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: {{ quote .Values.image }}
          {{- include "nigari.container" . | nindent 10 }}
          args:
            - worker
            - -data-dir=/var/lib/nigari
            - -slots={{ int .Values.worker.slots }}
            - {{ print "-pool=" .Values.worker.pool | quote }}
          envFrom: {{ toJson .Values.worker.envFrom }}
          env:
            - {name: NIGARI_COORDINATOR, value: {{ include "nigari.coordinators" . | quote }}}
            - {name: NIGARI_CA, value: /etc/nigari/ca.pem}
            - {name: NIGARI_LOG_FORMAT, value: json}
            - name: NIGARI_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secrets.tokens }}, key: NIGARI_WORKER_TOKEN}
            {{- range .Values.worker.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.worker.resources }}
          volumeMounts:
            - {name: authority, mountPath: /etc/nigari, readOnly: true}
            - {name: data, mountPath: /var/lib/nigari}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: authority
          secret:
            secretName: {{ quote .Values.secrets.tls }}
            items: [{key: ca.pem, path: ca.pem}]
        - {name: tmp, emptyDir: {}}
  {{- include "nigari.claim" .Values.worker | nindent 2 }}
