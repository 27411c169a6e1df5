# kernelshift as a KServe runtime, and one service on it. The Secret `kernelshift-key` holds
# KERNELSHIFT_API_KEY. The folder at `storageUri` holds faults.ksm, named as the service is.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: kernelshift}
spec:
  supportedModelFormats: [{name: kernelshift, autoSelect: true}]
  protocolVersions: [v1, v2]
  volumes: [{name: state, emptyDir: {}}]
  containers:
    - name: kserve-container
      image: kernelshift
      args: [serve, --host, 0.0.0.0, --port, "8080", --models, /mnt/models]
      envFrom: [{secretRef: {name: kernelshift-key}}]
      ports: [{containerPort: 8080, protocol: TCP}]
      volumeMounts: [{name: state, mountPath: /data}]
      resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: "1", memory: 2Gi}}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      readinessProbe: {httpGet: {path: /v2/health/ready, port: 8080}, timeoutSeconds: 5}
      livenessProbe:
        {httpGet: {path: /v2/health/live, port: 8080}, initialDelaySeconds: 60, timeoutSeconds: 10}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: faults}
spec:
  predictor:
    model:
      modelFormat: {name: kernelshift}
      storageUri: s3://BUCKET/faults
