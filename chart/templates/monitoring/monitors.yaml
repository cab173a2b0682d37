{{- $name := include "headroom.name" . -}}
{{- $monitor := .Values.monitoring.serviceMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "headroom.labelledMetadata" (list . "extender" $name $monitor.labels) | nindent 2 }}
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
  {{- include "headroom.labelledMetadata" (list . "agent" (printf "%s-agent" $name) $monitor.labels) | nindent 2 }}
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
