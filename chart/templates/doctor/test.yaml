{{- $name := printf "%s-doctor" (include "headroom.name" .) -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "headroom.podLabels" (list . "doctor") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # It stays, so that `helm test --logs` can show what it found.
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ $name }}
  restartPolicy: Never
  enableServiceLinks: false
  {{- include "headroom.podSettings" . | nindent 2 }}
  {{- include "headroom.priority" (list . .Values) | nindent 2 }}
  containers:
    - name: doctor
      {{- include "headroom.image" (list .Values.image .Chart.AppVersion) | nindent 6 }}
      args: [doctor, "--release={{ .Release.Namespace }}/{{ include "headroom.name" . }}"]
      resources:
        requests:
          cpu: 10m
          memory: 32Mi
        limits:
          memory: 256Mi
      {{- include "headroom.containerSecurity" . | nindent 6 }}
      terminationMessagePolicy: FallbackToLogsOnError
