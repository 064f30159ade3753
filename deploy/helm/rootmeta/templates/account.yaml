{{- if not .Values.serviceAccountName }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
# A node never calls Kubernetes. A cloud's identity for pods mounts a token of its own.
automountServiceAccountToken: false
{{- end }}
