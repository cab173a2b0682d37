{{- $csi := include "headroom.csi" . | fromJson -}}
{{- if $csi.enabled -}}
{{- $name := printf "%s-csi-node" (include "headroom.name" .) -}}
{{- $agent := .Values.agent -}}
{{- $folder := printf "%s/plugins/lvm.headroom.dev" $csi.kubeletDir | clean -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "headroom.metadata" (list . "csi-node" $name) | nindent 2 }}
spec:
  revisionHistoryLimit: 2
  updateStrategy:
    rollingUpdate:
      # Two pods on one node would share a socket.
      maxSurge: 0
      maxUnavailable: 10%
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "csi-node") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.podLabels" (list . "csi-node") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # nsenter finds the host's mounts through its process 1.
      hostPID: true
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "headroom.priority" (list . $agent) | nindent 6 }}
      {{- /* Volumes are where the agent is. */}}
      {{- range list "nodeSelector" "tolerations" }}
      {{- if get $agent . }}
      {{- pick $agent . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: driver
          {{- include "headroom.image" (list $agent.image .Chart.AppVersion) | nindent 10 }}
          args:
            - csi
            - --node=$(NODE_NAME)
            - --endpoint=/csi/csi.sock
            - --command-prefix=nsenter -t 1 -m --
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          {{- include "headroom.probes" (list (include "headroom.csiProbes" . | fromYaml) $csi.probes) | nindent 10 }}
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          {{- include "headroom.csiContainer" $csi | nindent 10 }}
        - name: registrar
          {{- include "headroom.image" (list $csi.images.registrar "") | nindent 10 }}
          args:
            - --csi-address=/csi/csi.sock
            - {{ printf "--kubelet-registration-path=%s/csi.sock" $folder | quote }}
          {{- include "headroom.containerSecurity" . | nindent 10 }}
            # The kubelet's folders are root's.
            runAsUser: 0
          {{- include "headroom.csiContainer" $csi | nindent 10 }}
            - name: registration
              mountPath: /registration
      volumes:
        - name: socket
          hostPath:
            path: {{ $folder | quote }}
            type: DirectoryOrCreate
        - name: registration
          hostPath:
            path: {{ printf "%s/plugins_registry" $csi.kubeletDir | clean | quote }}
            type: Directory
{{- end }}
