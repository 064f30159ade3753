# The image that you built from deploy/Dockerfile.
image: ""
# As for --zk, --store and --bucket. A store with a password in it is refused, since these become the pods' arguments.
zookeeper: ""
store: ""
bucket: ""

# For a store in PostgreSQL. Each of these is a key of a Secret, and is used if it has a name.
postgres:
  # The password of the role in store.
  password: {name: "", key: password}
  # The whole URL, in place of store.
  url: {name: "", key: url}
  # The authority of the database's certificate. It makes verify-full the default sslmode.
  ca: {name: "", key: ca.crt}

# A Secret whose key "secret" is the cluster's secret.
secretName: rootmeta-secret
# A Secret with tls.crt, tls.key and ca.crt. The certificate is for *.RELEASE.NAMESPACE.svc.CLUSTER_DOMAIN.
tlsSecretName: rootmeta-tls
clusterDomain: cluster.local

# How the pods reach a bucket: by their service account, or by AWS_ variables.
# The chart makes an account with the release's name and these annotations, unless you name one of your own.
serviceAccountName: ""
serviceAccountAnnotations: {}
env: []
envFrom: []

# Unless resources has one, the limit on memory is the request. A node sheds load as it nears that.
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
  # Unless resources has a request for ephemeral-storage, a pod asks for this and 1GiB more.
  cacheSize: 8GiB
