{{/* Short enough for a CronJob's 52 characters once "-certs" is added. */}}
{{- define "headroom.name" -}}
{{- $derived := ternary .Release.Name (printf "%s-headroom" .Release.Name) (contains "headroom" .Release.Name) -}}
{{- .Values.fullnameOverride | default ($derived | replace "." "-" | trunc 46 | trimSuffix "-") -}}
{{- end -}}

{{/* For objects without a namespace, so that equal release names in two namespaces do not collide. */}}
{{- define "headroom.clusterName" -}}
{{ include "headroom.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "headroom.host" -}}
{{ include "headroom.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "headroom.selector" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "headroom.labels" -}}
{{- $ := first . -}}
{{- $release := dict
  "app.kubernetes.io/version" $.Chart.AppVersion
  "app.kubernetes.io/managed-by" $.Release.Service
  "helm.sh/chart" (printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_")
-}}
{{ merge (include "headroom.selector" . | fromYaml) $release ($.Values.commonLabels | default dict) | toYaml }}
{{- end -}}

{{/* The chart's own labels win, since its selectors need them. Takes (list $ COMPONENT). */}}
{{- define "headroom.podLabels" -}}
{{ merge (include "headroom.labels" . | fromYaml) ((first .).Values.podLabels | default dict) | toYaml }}
{{- end -}}

{{/* The metadata of a namespaced object, ending in its labels. Takes (list $ COMPONENT NAME). */}}
{{- define "headroom.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "headroom.labels" (initial .) | nindent 2 }}
{{- end -}}

{{/* As headroom.metadata, with labels that win over commonLabels. Takes (list $ COMPONENT NAME LABELS). */}}
{{- define "headroom.labelledMetadata" -}}
{{- $metadata := include "headroom.metadata" (initial .) | fromYaml -}}
{{ mergeOverwrite $metadata (dict "labels" (last . | default dict)) | toYaml }}
{{- end -}}

{{/* The body of a binding. Takes (list $ ROLE_KIND ROLE ACCOUNT). */}}
{{- define "headroom.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end -}}

{{/* Takes (list IMAGE_VALUES DEFAULT_TAG). */}}
{{- define "headroom.image" -}}
{{- $image := first . -}}
{{- $version := printf ":%s" ($image.tag | default (last .)) -}}
{{- with $image.digest }}{{ $version = printf "@%s" . }}{{ end -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{- define "headroom.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* The part of a pod's spec that all but the agent share. */}}
{{- define "headroom.podSettings" -}}
{{- $settings := dict "securityContext" .Values.podSecurityContext -}}
{{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" -}}
{{- if get $.Values . }}{{ $_ := set $settings . (get $.Values .) }}{{ end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end -}}

{{/* The class that the values name, or else the chart's own. Takes (list $ VALUES). */}}
{{- define "headroom.priority" -}}
priorityClassName: {{ (last .).priorityClassName | default (include "headroom.clusterName" (first .)) | quote }}
{{- end -}}

{{/* A container's probes, with the timing that the user has set. Takes (list PROBES TIMINGS), each keyed by kind. */}}
{{- define "headroom.probes" -}}
{{- $timings := last . | default dict -}}
{{- $probes := dict -}}
{{- range $kind, $probe := first . -}}
{{- $_ := set $probes (printf "%sProbe" $kind) (mergeOverwrite $probe (get $timings $kind | default dict)) -}}
{{- end -}}
{{ toYaml $probes }}
{{- end -}}

{{/* `mode`, which may also be given as a key of `config`. */}}
{{- define "headroom.mode" -}}
{{ (.Values.config).mode | default .Values.mode | default "enforce" }}
{{- end -}}

{{/* Not empty if new pods with managed claims are given the bundled scheduler. */}}
{{- define "headroom.adoptsPods" -}}
{{- $isBundled := eq (include "headroom.schedulerMode" .) "bundled" -}}
{{- if and .Values.scheduler.bundled.adoptPods $isBundled (eq (include "headroom.mode" .) "enforce") }}true{{ end -}}
{{- end -}}

{{/* A preference only, so that a one-node cluster runs every replica. Takes (list $ COMPONENT). */}}
{{- define "headroom.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "headroom.selector" . | nindent 8 }}
{{- end -}}

{{/* Takes (list $ COMPONENT NAME). */}}
{{- define "headroom.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "headroom.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "headroom.selector" (initial .) | nindent 6 }}
{{- end -}}

{{/* scheduler.mode, with auto resolved. */}}
{{- define "headroom.schedulerMode" -}}
{{- if ne .Values.scheduler.mode "auto" -}}
{{ .Values.scheduler.mode }}
{{- else if .Capabilities.APIVersions.Has "deckhouse.io/v1alpha1/KubeSchedulerWebhookConfiguration" -}}
deckhouse
{{- else -}}
bundled
{{- end -}}
{{- end -}}

{{/* As JSON. The defaults are repeated here, since `helm upgrade --reuse-values` leaves out a chart's new values. */}}
{{- define "headroom.schedulerRate" -}}
{{ dict "qps" (.Values.scheduler.qps | default 1000) "burst" (.Values.scheduler.burst | default 2000) | toJson }}
{{- end -}}
