{{/* Takes the root context and a component's name, and gives JSON. It cannot change once a release is installed. */}}
{{- define "nigari.selector" -}}
{{ dict "app.kubernetes.io/name" "nigari" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (index . 1) | toJson }}
{{- end }}

{{/* Takes the same, and any number of maps of further labels. */}}
{{- define "nigari.labels" -}}
{{- $labels := include "nigari.selector" . | fromJson }}
{{- range append (slice . 2) (first .).Values.labels }}
{{- $labels = merge $labels (. | default dict) }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{/* The values of each pool of workers by its component's name, as JSON. */}}
{{- define "nigari.pools" -}}
{{- $pools := dict "worker" .Values.worker }}
{{- range $name, $own := .Values.extraPools }}
{{- if or (not (regexMatch "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$" $name)) (eq $name (toString $.Values.worker.pool)) }}
{{- fail (printf "extraPools: %q must be of lower-case letters, digits and dashes, and differ from worker.pool" $name) }}
{{- end }}
{{- range keys ($own | default dict) }}
{{- if or (eq . "pool") (not (or (hasKey $.Values.worker .) (has . (list "storageClassName" "priorityClassName")))) }}
{{- fail (printf "extraPools.%s: there is no setting %q" $name .) }}
{{- end }}
{{- end }}
{{- $values := mergeOverwrite (deepCopy $.Values.worker) ($own | default dict) (dict "pool" $name) }}
{{- $_ := set $pools (print "worker-" $name) $values }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{/* Each coordinator's own URL, since callers find the leader by asking them all. */}}
{{- define "nigari.coordinators" -}}
{{- range $index := until (int .Values.coordinator.replicas) -}}
{{- if $index }},{{ end -}}
https://{{ $.Release.Name }}-coordinator-{{ $index }}.{{ $.Release.Name }}-coordinator.{{ $.Release.Namespace }}.svc:7700
{{- end -}}
{{- end }}

{{/* Takes the root context and the values of the component. */}}
{{- define "nigari.pod" -}}
{{- range $name, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{ mergeOverwrite $context ((last .).podSecurityContext | default dict) | toJson }}
{{- end }}

{{/* Takes the values of the component. */}}
{{- define "nigari.container" -}}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
securityContext: {{ mergeOverwrite $context (.securityContext | default dict) | toJson }}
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

{{/* Takes a list, and gives its items as those of a block sequence. */}}
{{- define "nigari.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}
