{{- if eq (include "headroom.schedulerMode" .) "bundled" -}}
{{- $name := printf "%s-scheduler" (include "headroom.name" .) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "scheduler" $name) | nindent 2 }}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    {{- $rate := include "headroom.schedulerRate" . | fromJson }}
    clientConnection:
      qps: {{ $rate.qps | int }}
      burst: {{ $rate.burst | int }}
    leaderElection:
      resourceNamespace: {{ .Release.Namespace | quote }}
      resourceName: {{ $name }}
    # A sample of the nodes may leave out the only one with room.
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: {{ .Values.scheduler.bundled.name | quote }}
    extenders:
      - urlPrefix: https://{{ include "headroom.host" . }}:8099/scheduler
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        weight: {{ .Values.scheduler.weight | int }}
        nodeCacheCapable: true
        httpTimeout: 5s
        # The default scheduler places Headroom's own pods, so this one can wait for Headroom, unless that only observes.
        ignorable: {{ eq (include "headroom.mode" .) "observe" }}
        enableHTTPS: true
        tlsConfig:
          serverName: {{ include "headroom.host" . }}
          caFile: /etc/headroom/tls/ca.crt
          {{- if .Values.tls.verifyClients }}
          certFile: /etc/headroom/tls/tls.crt
          keyFile: /etc/headroom/tls/tls.key
          {{- end }}
{{- end }}
