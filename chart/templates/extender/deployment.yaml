{{- define "headroom.serviceProbes" -}}
# Not /readyz: a replica that cannot list a kind must stay up to say so.
startup:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
readiness:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
liveness:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{- $name := include "headroom.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "extender") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.podLabels" (list . "extender") | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/extender/configmap.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "headroom.podSettings" . | nindent 6 }}
      {{- include "headroom.priority" (list . .Values) | nindent 6 }}
      {{- include "headroom.spread" (list . "extender") | nindent 6 }}
      containers:
        - name: headroom
          {{- include "headroom.image" (list .Values.image .Chart.AppVersion) | nindent 10 }}
          args: [serve, --config=/etc/headroom/config/config.yaml]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: HEADROOM_ADVERTISE_ADDRESS
              value: "[$(POD_IP)]:8099"
          ports:
            - name: https
              containerPort: 8099
            - name: metrics
              containerPort: 8081
            {{- with include "headroom.admissionPort" . }}
            - name: admission
              containerPort: {{ . }}
            {{- end }}
          {{- include "headroom.probes" (list (include "headroom.serviceProbes" . | fromYaml) .Values.probes) | nindent 10 }}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          # Serve on until the Service has dropped this pod: a refused call can mean an unchecked placement.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "headroom.containerSecurity" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/headroom/config
              readOnly: true
            - name: tls
              mountPath: /etc/headroom/tls
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- include "headroom.tlsVolume" (list . (list "ca.crt" "tls.crt" "tls.key")) | nindent 8 }}
---
{{ include "headroom.disruptionBudget" (list . "extender" $name) }}
