# Set the image and the cluster's address, then:
#   kubectl create secret generic trailcast \
#     --from-literal=TRAILCAST_KAFKA_PASSWORD=... --from-literal=TRAILCAST_HTTP_TOKEN=$(openssl rand -hex 16)
#   kubectl apply -f deploy/kubernetes
apiVersion: v1
kind: ConfigMap
metadata:
  name: trailcast
data:
  trailcast.toml: |
    [kafka]
    broker = "kafka.example.com:9093"
    inputs = ["clicks"]
    security_protocol = "SASL_SSL"
    sasl_mechanism = "SCRAM-SHA-512"
    username = "trailcast"

    [http]
    public_metrics = true
---
apiVersion: v1
kind: Service
metadata:
  name: trailcast
  labels: {app.kubernetes.io/name: trailcast}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: trailcast}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trailcast
spec:
  serviceName: trailcast
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: trailcast}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trailcast}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be TRAILCAST_* variables, which are read as settings
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: trailcast}
      containers:
        - name: worker
          image: trailcast:0.1.0
          args: [worker, --state, /data/state, --config, /etc/trailcast/trailcast.toml]
          envFrom:
            - secretRef: {name: trailcast}
          env:
            - name: TRAILCAST_HTTP_ADVERTISED_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/trailcast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: trailcast}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trailcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trailcast}
