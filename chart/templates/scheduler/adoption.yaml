{{- if include "headroom.adoptsPods" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "headroom.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: pods.headroom.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that Headroom cannot be asked about keeps the default scheduler.
    failurePolicy: Ignore
    # Headroom answers within 2 s.
    timeoutSeconds: 3
    # A later webhook may add a claim.
    reinvocationPolicy: IfNeeded
    {{- include "headroom.webhookClient" (list . "/admission/pods") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    {{- range list "namespaceSelector" "objectSelector" }}
    {{ . }}:
      matchExpressions:
        - key: headroom.dev/adopt
          operator: NotIn
          values: ["false"]
    {{- end }}
    matchConditions:
      - name: has-claims-and-names-no-scheduler
        expression: |-
          object.spec.schedulerName == 'default-scheduler' &&
          has(object.spec.volumes) &&
          object.spec.volumes.exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
{{- end }}
