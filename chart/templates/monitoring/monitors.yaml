{{- $name := include "headroom.name" . -}}
{{- $monitor := .Values.monitoring.serviceMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "headroom.metadata" (list . "extender" $name) | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "extender") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      # A pool's `node` label must win over one that Prometheus adds for the pod.
      honorLabels: true
{{- if include "headroom.hasAgent" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "headroom.metadata" (list . "agent" (printf "%s-agent" $name)) | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "headroom.selector" (list . "agent") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
{{- end }}
{{- end }}
