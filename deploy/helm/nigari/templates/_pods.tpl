{{/* Takes the root context and a component's name. */}}
{{- define "nigari.labels" -}}
app.kubernetes.io/name: nigari
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Each coordinator's own URL, since callers find the leader by asking them all. */}}
{{- define "nigari.coordinators" -}}
{{- range $index := until (int .Values.coordinator.replicas) -}}
{{- if $index }},{{ end -}}
https://{{ $.Release.Name }}-coordinator-{{ $index }}.{{ $.Release.Name }}-coordinator.{{ $.Release.Namespace }}.svc:7700
{{- end -}}
{{- end }}

{{- define "nigari.pod" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "nigari.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes the values of the component. */}}
{{- define "nigari.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClassName }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .storage }}}
{{- end }}
