{{- $postgres := .Values.postgres }}
{{- if eq (empty .Values.store) (empty $postgres.url.name) }}
{{- fail "set either store, as for --store, or postgres.url.name" }}
{{- end }}
{{- range concat (list .Values.store) .Values.master.flags .Values.regionserver.flags }}
{{- if regexMatch "://[^/@]*:.*@|password *=" (toString .) }}
{{- fail "a password would show in the pods' arguments: put it in a Secret, and set postgres.password.name or postgres.url.name" }}
{{- end }}
{{- end }}
{{- range $role := list "master" "regionserver" }}
{{- $settings := index $.Values $role }}
{{- $labels := dict "app.kubernetes.io/name" "rootmeta" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $role | toJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ $labels }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  serviceName: {{ $.Release.Name }}
  replicas: {{ $settings.replicas }}
  # Pods start side by side, and are still replaced one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ $.Values.serviceAccountName | default $.Release.Name }}
      # A service named rootmeta would set ROOTMETA_ variables of its own.
      enableServiceLinks: false
      # A region server takes up to a minute to hand over.
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - {topologyKey: {{ . }}, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $labels }}}}
        {{- end }}
      containers:
        - name: rootmeta
          image: {{ required "set image to the one that you built from deploy/Dockerfile" $.Values.image | quote }}
          args:
            - {{ $role }}
            - {{ required "set zookeeper, as for --zk" $.Values.zookeeper | printf "--zk=%s" | quote }}
            {{- with $.Values.store }}
            - {{ printf "--store=%s" . | quote }}
            {{- end }}
            {{- with $.Values.bucket }}
            - {{ printf "--bucket=%s" . | quote }}
            {{- end }}
            - --listen=:7600
            - --http=:7601
            - --advertise=$(POD).{{ $.Release.Name }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
            - --token-file=/etc/rootmeta/secret/secret
            - --tls-cert=/etc/rootmeta/tls/tls.crt
            - --tls-key=/etc/rootmeta/tls/tls.key
            - --tls-ca=/etc/rootmeta/tls/ca.crt
            - --json
            {{- if eq $role "regionserver" }}
            - --zone=$(ZONE)
            - --cache=/scratch/cache
            - --cache-size={{ $settings.cacheSize }}
            {{- end }}
            {{- range $settings.flags }}
            - {{ . | quote }}
            {{- end }}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # Kubernetes copies this label from the node if PodTopologyLabelsAdmission is on. Otherwise a server has no zone.
            - {name: ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            - {name: TMPDIR, value: /scratch}
            {{- if $postgres.url.name }}
            - {name: ROOTMETA_STORE, valueFrom: {secretKeyRef: {{ toJson $postgres.url }}}}
            {{- end }}
            {{- if $postgres.password.name }}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {{ toJson $postgres.password }}}}
            {{- end }}
            {{- if $postgres.ca.name }}
            - {name: PGSSLMODE, value: verify-full}
            - {name: PGSSLROOTCERT, value: /etc/rootmeta/postgres/ca.crt}
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $.Values.envFrom }}
          ports:
            - {name: grpc, containerPort: 7600}
            - {name: https, containerPort: 7601}
          livenessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: https, scheme: HTTPS}, timeoutSeconds: 2, periodSeconds: 2}
          resources: {{ include "rootmeta.resources" $settings }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          # Whole directories, so that a new secret or certificate reaches the running process.
          volumeMounts:
            - {name: secret, mountPath: /etc/rootmeta/secret, readOnly: true}
            - {name: tls, mountPath: /etc/rootmeta/tls, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            {{- if $postgres.ca.name }}
            - {name: postgres, mountPath: /etc/rootmeta/postgres, readOnly: true}
            {{- end }}
      volumes:
        - {name: secret, secret: {secretName: {{ $.Values.secretName }}, defaultMode: 0440}}
        - {name: tls, secret: {secretName: {{ $.Values.tlsSecretName }}, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
        {{- if $postgres.ca.name }}
        - {name: postgres, secret: {secretName: {{ quote $postgres.ca.name }}, items: [{key: {{ quote $postgres.ca.key }}, path: ca.crt}], defaultMode: 0440}}
        {{- end }}
{{- end }}
