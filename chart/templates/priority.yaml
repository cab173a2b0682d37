{{- if or (not .Values.priorityClassName) (and (include "headroom.hasAgent" .) (not .Values.agent.priorityClassName)) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "headroom.clusterName" . }}
  labels:
    {{- include "headroom.labels" (list . "extender") | nindent 4 }}
description: Keeps Headroom's pods from being preempted.
# The highest but for the system's own, which some clusters allow only in kube-system.
value: 1000000000
# Installing Headroom must evict nobody.
preemptionPolicy: Never
{{- end }}
