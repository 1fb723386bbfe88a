{{- range $component, $pool := include "nigari.pools" . | fromJson }}
---
# A StatefulSet, so that a worker finds its outbox again. It opens no port, so it has no probe and no Service.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels: {{ include "nigari.labels" (list $ $component) }}
spec:
  serviceName: {{ $.Release.Name }}-{{ $component }}
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ include "nigari.selector" (list $ $component) }}
  template:
    metadata:
      labels: {{ include "nigari.labels" (list $ $component $pool.podLabels) }}
      annotations: {{ toJson $pool.podAnnotations }}
    spec:
      {{- include "nigari.pod" (list $ $pool) | nindent 6 }}
      serviceAccountName: {{ quote $pool.serviceAccountName }}
      terminationGracePeriodSeconds: {{ int $pool.drainSeconds }}
      # The pod's pause process then reaps what provisioners leave behind.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: {{ quote $.Values.image }}
          {{- include "nigari.container" $pool | nindent 10 }}
          args:
            - worker
            - -data-dir=/var/lib/nigari
            - -slots={{ int $pool.slots }}
            - {{ print "-pool=" $pool.pool | quote }}
            {{- include "nigari.items" $pool.extraArgs | indent 12 }}
          envFrom: {{ toJson $pool.envFrom }}
          env:
            - {name: NIGARI_COORDINATOR, value: {{ include "nigari.coordinators" $ | quote }}}
            - {name: NIGARI_CA, value: /etc/nigari/ca.pem}
            - {name: NIGARI_LOG_FORMAT, value: json}
            - name: NIGARI_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ $pool.token.secretName | default $.Values.secrets.tokens | quote }}
                  key: {{ quote $pool.token.key }}
            {{- include "nigari.items" $pool.env | indent 12 }}
          resources: {{ toJson $pool.resources }}
          volumeMounts:
            - {name: authority, mountPath: /etc/nigari, readOnly: true}
            - {name: data, mountPath: /var/lib/nigari}
            - {name: tmp, mountPath: /tmp}
            {{- include "nigari.items" $pool.extraVolumeMounts | indent 12 }}
      volumes:
        - name: authority
          secret:
            secretName: {{ quote $.Values.secrets.tls }}
            items: [{key: ca.pem, path: ca.pem}]
        - {name: tmp, emptyDir: {}}
        {{- include "nigari.items" $pool.extraVolumes | indent 8 }}
  {{- include "nigari.claim" $pool | nindent 2 }}
{{- end }}
