# The image that you built from deploy/Dockerfile.
image: ""
# As for --zk and --store.
zookeeper: ""
store: ""

# A Secret whose key "secret" is the cluster's secret.
secretName: rootmeta-secret
# A Secret with tls.crt, tls.key and ca.crt. The certificate is for *.RELEASE.NAMESPACE.svc.CLUSTER_DOMAIN.
tlsSecretName: rootmeta-tls
clusterDomain: cluster.local

# How the pods reach the bucket: by their service account, or by AWS_ variables.
serviceAccountName: default
env: []
envFrom: []

master:
  replicas: 2
  flags: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}

regionserver:
  replicas: 3
  flags: []
  resources:
    requests: {cpu: "1", memory: 2Gi}
  # The most that the local copy of rows takes of the node's disk.
  cacheSize: 8GiB
