{{- if eq .Values.tls.mode "cert-manager" -}}
{{- $name := include "headroom.name" . -}}
{{- if not .Values.tls.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "headroom.metadata" (list . "certs" (printf "%s-self-signed" $name)) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "headroom.metadata" (list . "certs" (printf "%s-ca" $name)) | nindent 2 }}
spec:
  isCA: true
  commonName: Headroom CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    # kube-scheduler reads its CA once, so a renewal must keep the key.
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "headroom.metadata" (list . "certs" (printf "%s-ca" $name)) | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
{{ end -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "headroom.metadata" (list . "certs" $name) | nindent 2 }}
spec:
  secretName: {{ include "headroom.tlsSecret" . }}
  dnsNames: {{ include "headroom.dnsNames" . }}
  ipAddresses: [127.0.0.1]
  duration: {{ mul .Values.tls.days 24 }}h
  usages: [digital signature, server auth, client auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- end }}
