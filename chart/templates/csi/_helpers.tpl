{{/* The values under `csi`, as JSON. The defaults are repeated here, since `helm upgrade --reuse-values` leaves out a chart's new values. */}}
{{- define "headroom.csi" -}}
{{- $csi := dict
  "enabled" false
  "storageClass" (dict "name" "headroom" "default" false)
  "snapshots" false
  "kubeletDir" "/var/lib/kubelet"
  "replicas" 2
  "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi"))
  "images" dict
-}}
{{- range $sidecar, $tag := dict "provisioner" "v6.2.1" "resizer" "v2.1.0" "snapshotter" "v8.6.0" "registrar" "v2.17.0" -}}
{{- $repository := printf "registry.k8s.io/sig-storage/csi-%s" (replace "registrar" "node-driver-registrar" $sidecar) -}}
{{- $_ := set $csi.images $sidecar (dict "repository" $repository "tag" $tag "pullPolicy" "IfNotPresent") -}}
{{- end -}}
{{ mergeOverwrite $csi (.Values.csi | default dict) | toJson }}
{{- end -}}

{{/* Not empty if the driver is installed. */}}
{{- define "headroom.hasCsi" -}}
{{- if (.Values.csi).enabled }}true{{ end -}}
{{- end -}}

{{/* Not empty if the agent is installed. */}}
{{- define "headroom.hasAgent" -}}
{{- if or .Values.agent.enabled (include "headroom.hasCsi" .) }}true{{ end -}}
{{- end -}}

{{/* Not empty if the resource definitions are installed. */}}
{{- define "headroom.hasCrds" -}}
{{- $install := (.Values.crds).install -}}
{{- if ternary $install (include "headroom.hasCsi" .) (kindIs "bool" $install) }}true{{ end -}}
{{- end -}}

{{/* The provisioners that Headroom holds space for, as JSON. */}}
{{- define "headroom.drivers" -}}
{{- $own := ternary (list "lvm.headroom.dev") (list) (not (empty (include "headroom.hasCsi" .))) -}}
{{ concat .Values.drivers $own | uniq | toJson }}
{{- end -}}

{{/* What every container of the driver's pods has, ending in its mounts. Takes the values under `csi`. */}}
{{- define "headroom.csiContainer" -}}
resources:
  {{- toYaml .resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - name: socket
    mountPath: /csi
{{- end -}}

{{/* The driver has only its socket, which a kubelet cannot call. Nothing routes to its pods, so none needs readiness. */}}
{{- define "headroom.csiProbes" -}}
startup:
  exec:
    command: [headroom, csi, --probe, --endpoint=/csi/csi.sock]
  periodSeconds: 5
  timeoutSeconds: 10
  failureThreshold: 60
liveness:
  exec:
    command: [headroom, csi, --probe, --endpoint=/csi/csi.sock]
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 6
{{- end -}}
