apiVersion: v1
kind: Service
metadata:
  name: embedder
spec:
  selector: {app.kubernetes.io/name: embedder}
  ports:
    - {name: http, port: 8000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: embedder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: embedder}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: vllm
          image: vllm/vllm-openai
          command: [vllm, serve, Qwen/Qwen3-Embedding-0.6B]
          args: [--port=8000, --runner=pooling, --max-model-len=2048]
          env:
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: memroll, key: server-key}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: "2", memory: 12Gi}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: cache, mountPath: /root/.cache}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory}
