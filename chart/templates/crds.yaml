{{- if include "headroom.hasCrds" . }}
{{- range regexSplit "(?m)^---\\s*$" (.Files.Get "files/crds.yaml") -1 }}
{{- with fromYaml . }}
{{- /* Deleting a definition deletes its objects, and the agent would then remove their volumes. */}}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml (merge . (dict "metadata" $kept)) }}
{{- end }}
{{- end }}
{{- end }}
