# Workers in one consumer group, sharing a PostgreSQL history. Build and push the image, put your
# own addresses below, and then:
#
#   kubectl create secret generic rainbow-broker \
#     --from-file=source-password --from-file=output-password --from-file=history-url
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: rainbow-broker
data:
  settings.toml: |
    [sources.rubin]
    servers = "rubin-alerts.example.org:9094"
    topics = ["lsst-alerts-v11"]
    username = "my-broker"
    password_file = "../secrets/source-password"
    group = "my-broker-rainbow"
    start = "latest"

    [schemas]
    registry_url = "https://rubin-schemas.example.org/schema-registry"

    [output]
    servers = "kafka.example.org:9093"
    username = "rainbow"
    password_file = "../secrets/output-password"
    tls = true

    [filters]
    rainbow-rising = "rising"

    [history]
    url_file = "../secrets/history-url"

    [monitoring]
    host = "0.0.0.0"
    port = 9464
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rainbow-broker
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: rainbow-broker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rainbow-broker }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example.org/rainbow-broker:latest
          args: [run, --config, /etc/rainbow-broker/config/settings.toml]
          ports:
            - { name: metrics, containerPort: 9464 }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          livenessProbe:
            httpGet: { path: /health, port: metrics }
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            timeoutSeconds: 10
          volumeMounts:
            - { name: config, mountPath: /etc/rainbow-broker/config, readOnly: true }
            - { name: secrets, mountPath: /etc/rainbow-broker/secrets, readOnly: true }
      volumes:
        - name: config
          configMap: { name: rainbow-broker }
        - name: secrets
          secret: { secretName: rainbow-broker, defaultMode: 0440 }
