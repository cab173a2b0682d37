{{/* Each mode has its own Secret, so that a change of mode overwrites nothing. */}}
{{- define "headroom.tlsSecret" -}}
{{- if eq .Values.tls.mode "secret" -}}
{{ .Values.tls.secretName }}
{{- else if eq .Values.tls.mode "cert-manager" -}}
{{ include "headroom.name" . }}-cert-manager-tls
{{- else -}}
{{ include "headroom.name" . }}-tls
{{- end -}}
{{- end -}}

{{/* The certificate's names, as JSON. Replicas know each other by the first. */}}
{{- define "headroom.dnsNames" -}}
{{- $name := include "headroom.name" . -}}
{{- $host := include "headroom.host" . -}}
{{ list $host (printf "%s.%s" $host .Values.clusterDomain) (trimSuffix ".svc" $host) $name "localhost" | toJson }}
{{- end -}}

{{/* Mounts the given keys only, which keeps the CA's key out of pods. Takes (list $ KEYS). */}}
{{- define "headroom.tlsVolume" -}}
- name: tls
  secret:
    secretName: {{ include "headroom.tlsSecret" (first .) | quote }}
    items:
      {{- range last . }}
      - key: {{ . }}
        path: {{ . }}
      {{- end }}
{{- end -}}

{{/* Takes the hook's events. */}}
{{- define "headroom.hook" -}}
annotations:
  helm.sh/hook: {{ . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{/* The account of a certificate Job. Takes (dict "root" $ "name" NAME), and "hook" EVENTS for a hook. */}}
{{- define "headroom.certsAccount" -}}
{{- $metadata := include "headroom.metadata" (list .root "certs" .name) -}}
{{- with .hook }}{{ $metadata = printf "%s\n%s" $metadata (include "headroom.hook" .) }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "headroom.tlsSecret" .root | quote }}]
    verbs: {{ ternary "[get, create, patch]" "[get]" (eq .root.Values.tls.mode "hook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
{{ include "headroom.binding" (list .root "Role" .name .name) }}
{{- end -}}

{{/* Not empty if the Jobs copy the CA into a webhook configuration. */}}
{{- define "headroom.publishesCa" -}}
{{- if or (eq (include "headroom.schedulerMode" .) "deckhouse") (include "headroom.webhooksNeedCa" .) }}true{{ end -}}
{{- end -}}

{{/* A Job's spec. Takes (dict "root" $ "account" NAME "publish" BOOL); publish gives the webhooks the CA. */}}
{{- define "headroom.certsJob" -}}
{{- $ := .root -}}
# A Job stuck on its image would otherwise block every later renewal.
activeDeadlineSeconds: 900
template:
  metadata:
    labels:
      {{- include "headroom.podLabels" (list $ "certs") | nindent 6 }}
    {{- with $.Values.podAnnotations }}
    annotations:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    serviceAccountName: {{ .account }}
    restartPolicy: Never
    {{- include "headroom.podSettings" $ | nindent 4 }}
    {{- /* The Job that does not publish runs before the chart's own PriorityClass exists. */}}
    {{- if or .publish $.Values.priorityClassName }}
    {{- include "headroom.priority" (list $ $.Values) | nindent 4 }}
    {{- end }}
    containers:
      - name: certs
        {{- include "headroom.image" (list $.Values.image $.Chart.AppVersion) | nindent 8 }}
        args:
          - certs
          - --namespace={{ $.Release.Namespace }}
          - --secret={{ include "headroom.tlsSecret" $ }}
          {{- if eq $.Values.tls.mode "hook" }}
          - --days={{ $.Values.tls.days }}
          {{- range include "headroom.dnsNames" $ | fromJsonArray }}
          - --dns-name={{ . }}
          {{- end }}
          {{- end }}
          {{- if and .publish (eq (include "headroom.schedulerMode" $) "deckhouse") }}
          - --deckhouse-webhook={{ include "headroom.clusterName" $ }}
          {{- end }}
          {{- if and .publish (include "headroom.webhooksNeedCa" $) }}
          {{- if (include "headroom.guard" $ | fromJson).enabled }}
          - --admission-webhook={{ include "headroom.clusterName" $ }}
          {{- end }}
          {{- if include "headroom.adoptsPods" $ }}
          - --mutating-webhook={{ include "headroom.clusterName" $ }}
          {{- end }}
          {{- end }}
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
          limits:
            memory: 64Mi
        {{- include "headroom.containerSecurity" $ | nindent 8 }}
        terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}
