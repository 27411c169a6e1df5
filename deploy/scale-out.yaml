# The scale-out set-up on Kubernetes. docs/guides/deploy.md says what its Secret holds.
apiVersion: apps/v1
kind: Deployment
metadata: {name: kernelshift-api}
spec:
  replicas: 2
  selector: {matchLabels: {app: kernelshift-api}}
  template:
    metadata: {labels: {app: kernelshift-api}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: api
          image: kernelshift
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{secretRef: {name: kernelshift}}]
          env: [{name: KERNELSHIFT_MODEL_CACHE_BYTES, value: "1000000000"}]
          ports: [{name: http, containerPort: 8000}]
          volumeMounts: [{name: scratch, mountPath: /data}]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "2", memory: 3Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          # Not /readyz: an outage of the database or the broker would take out every pod.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /v2/health/ready, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
          # Requests keep coming for a moment after a pod is told to stop.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kernelshift-worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: kernelshift-worker}}
  template:
    metadata: {labels: {app: kernelshift-worker}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: worker
          image: kernelshift
          args: [worker]
          envFrom: [{secretRef: {name: kernelshift}}]
          # Below the container's limit, so that a job which is too large fails by itself.
          env: [{name: KERNELSHIFT_JOB_MEMORY_BYTES, value: "5000000000"}]
          volumeMounts: [{name: scratch, mountPath: /data}]
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {cpu: "2", memory: 6Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: kernelshift}
spec:
  selector: {app: kernelshift-api}
  ports: [{name: http, port: 80, targetPort: http}]
