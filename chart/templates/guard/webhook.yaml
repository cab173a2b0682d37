{{- $guard := include "headroom.guard" . | fromJson -}}
{{- if $guard.enabled -}}
{{- $pin := "'volume.kubernetes.io/selected-node'" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "headroom.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: claims.headroom.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # Headroom's own pods and Jobs have no claims, so they start under either policy. Observing denies nothing.
    failurePolicy: {{ ternary "Ignore" $guard.failurePolicy (eq (include "headroom.mode" .) "observe") }}
    # Headroom answers within 4 s, and the connection may have to be made first.
    timeoutSeconds: 6
    {{- include "headroom.webhookClient" (list . "/admission/claims") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      # The API server has validated both objects, so each has a request. oldObject is null for a new claim.
      - name: sets-a-pin-or-raises-a-request
        expression: |-
          has(object.spec.volumeName) && object.spec.volumeName != ''
          ? (
            oldObject != null &&
            quantity(object.spec.resources.requests.storage).isGreaterThan(quantity(oldObject.spec.resources.requests.storage))
          ) : (
            has(object.metadata.annotations) &&
            {{ $pin }} in object.metadata.annotations &&
            object.metadata.annotations[{{ $pin }}] != '' &&
            !(
              oldObject != null &&
              has(oldObject.metadata.annotations) &&
              {{ $pin }} in oldObject.metadata.annotations &&
              oldObject.metadata.annotations[{{ $pin }}] == object.metadata.annotations[{{ $pin }}]
            )
          )
{{- end }}
