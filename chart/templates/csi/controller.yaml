{{- $csi := include "headroom.csi" . | fromJson -}}
{{- if $csi.enabled -}}
{{- $name := printf "%s-csi-controller" (include "headroom.name" .) -}}
{{- $keys := ternary (list "ca.crt" "tls.crt" "tls.key") (list "ca.crt") .Values.tls.verifyClients -}}
{{- $sidecars := dict
  "provisioner" (list "--extra-create-metadata" "--strict-topology" "--default-fstype=ext4")
  "resizer" (list "--handle-volume-inuse-error=false")
-}}
{{- if $csi.snapshots }}{{ $_ := set $sidecars "snapshotter" list }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headroom.metadata" (list . "csi-controller" $name) | nindent 2 }}
spec:
  replicas: {{ $csi.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "csi-controller") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.podLabels" (list . "csi-controller") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "headroom.podSettings" . | nindent 6 }}
      {{- include "headroom.priority" (list . .Values) | nindent 6 }}
      {{- include "headroom.spread" (list . "csi-controller") | nindent 6 }}
      containers:
        - name: driver
          {{- include "headroom.image" (list .Values.image .Chart.AppVersion) | nindent 10 }}
          args:
            - csi
            - --controller
            - --endpoint=/csi/csi.sock
            - --url=https://{{ include "headroom.host" . }}:8099
            - --certificate-authority=/etc/headroom/tls/ca.crt
            {{- if .Values.tls.verifyClients }}
            - --client-certificate=/etc/headroom/tls/tls.crt
            - --client-key=/etc/headroom/tls/tls.key
            {{- end }}
          {{- include "headroom.probes" (list (include "headroom.csiProbes" . | fromYaml) $csi.probes) | nindent 10 }}
          {{- include "headroom.containerSecurity" . | nindent 10 }}
          {{- include "headroom.csiContainer" $csi | nindent 10 }}
            - name: tls
              mountPath: /etc/headroom/tls
              readOnly: true
        {{- range $sidecar, $args := $sidecars }}
        - name: {{ $sidecar }}
          {{- include "headroom.image" (list (get $csi.images $sidecar) "") | nindent 10 }}
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=60s
            {{- range $args }}
            - {{ . }}
            {{- end }}
          {{- include "headroom.containerSecurity" $ | nindent 10 }}
          {{- include "headroom.csiContainer" $csi | nindent 10 }}
        {{- end }}
      volumes:
        - name: socket
          emptyDir: {}
        {{- include "headroom.tlsVolume" (list . $keys) | nindent 8 }}
---
{{ include "headroom.disruptionBudget" (list . "csi-controller" $name) }}
{{- end }}
