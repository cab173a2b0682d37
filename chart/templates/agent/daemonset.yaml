{{- define "headroom.agentProbes" -}}
startup:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
readiness:
  httpGet: {path: /readyz, port: probes}
liveness:
  httpGet: {path: /healthz, port: probes}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{- if include "headroom.hasAgent" . -}}
{{- $name := printf "%s-agent" (include "headroom.name" .) -}}
{{- $agent := .Values.agent -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "headroom.metadata" (list . "agent" $name) | nindent 2 }}
spec:
  revisionHistoryLimit: 2
  updateStrategy:
    rollingUpdate:
      # Two agents on one node would race for its disks.
      maxSurge: 0
      maxUnavailable: 10%
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $own := include "headroom.labels" (list . "agent") | fromYaml }}
        {{- if or $agent.externalController (has "--external-controller" ($agent.extraArgs | default list)) }}
        {{- /* Deckhouse's controller finds a node's agent by this label. */}}
        {{- $own = set $own "app" "sds-node-configurator" }}
        {{- end }}
        {{- merge $own ($agent.podLabels | default dict) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # nsenter finds the host's namespaces through its process 1.
      hostPID: true
      # Time to finish the running LVM command.
      terminationGracePeriodSeconds: 90
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "headroom.priority" (list . $agent) | nindent 6 }}
      {{- range list "nodeSelector" "tolerations" }}
      {{- if get $agent . }}
      {{- pick $agent . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          {{- include "headroom.image" (list $agent.image .Chart.AppVersion) | nindent 10 }}
          args:
            - agent
            - --command-prefix=nsenter -t 1 -m -u -i -n -p --
            {{- if and $agent.externalController (not (has "--external-controller" ($agent.extraArgs | default list))) }}
            - --external-controller
            {{- end }}
            {{- with $agent.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: probes
              containerPort: 4228
            - name: metrics
              containerPort: 4202
          {{- include "headroom.probes" (list (include "headroom.agentProbes" . | fromYaml) $agent.probes) | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
