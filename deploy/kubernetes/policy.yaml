# Each replica has a name of its own, policy-N.policy, and coordinator.yaml lists them all. Behind a
# load balancer, new weights would reach only one of them.
apiVersion: v1
kind: Service
metadata:
  name: policy
spec:
  clusterIP: None
  publishNotReadyAddresses: true # memroll probes the replicas itself
  selector: {app.kubernetes.io/name: policy}
  ports:
    - {name: http, port: 8000}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: policy
spec:
  serviceName: policy
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: policy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: policy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        supplementalGroups: [65532] # the trainer's
      containers:
        - name: vllm
          image: vllm/vllm-openai
          command: [vllm, serve, Qwen/Qwen3-8B]
          args:
            - --port=8000
            - --max-model-len=16384
            - --generation-config=vllm
            - --logprobs-mode=processed_logprobs
            - --enable-prompt-tokens-details
          env:
            - {name: VLLM_SERVER_DEV_MODE, value: "1"}
            - {name: VLLM_RELOAD_MODE, value: direct} # remove it with --enable-lora
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: memroll, key: server-key}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: {cpu: "4", memory: 48Gi}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            # At the coordinator's path; for another, set train.server_folder.
            - {name: shared, mountPath: /shared, readOnly: true}
            - {name: cache, mountPath: /root/.cache}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shared}
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory}
