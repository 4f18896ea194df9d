# Workers keep nothing and need no GPU, so they suit nodes that may be preempted.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rollout
          image: memroll-rollout
          # Without --stay a worker exits when the run ends, and would be restarted.
          args: [worker, "--fleet=tls://coordinator:4222", --concurrency=256, --stay]
          env:
            - name: MEMROLL_FLEET_TOKEN
              valueFrom:
                secretKeyRef: {name: memroll, key: fleet-token}
            - name: MEMROLL_POLICY_KEY
              valueFrom:
                secretKeyRef: {name: memroll, key: server-key}
            - name: MEMROLL_EMBEDDER_KEY
              valueFrom:
                secretKeyRef: {name: memroll, key: server-key}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
