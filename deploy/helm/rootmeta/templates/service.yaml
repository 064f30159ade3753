# Each pod is called by its own name, also while it starts and while it hands its regions over.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: rootmeta
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  ports:
    - {name: grpc, port: 7600}
    - {name: https, port: 7601}
