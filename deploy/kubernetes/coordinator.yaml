apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: {app.kubernetes.io/name: coordinator}
  ports:
    - {name: fleet, port: 4222}
---
# `grpo train`, with the trainer as its child. A new pod resumes from the run folder.
apiVersion: batch/v1
kind: Job
metadata:
  name: coordinator
spec:
  backoffLimit: 10
  podReplacementPolicy: Failed # the old pod holds the run folder's lock until it has ended
  podFailurePolicy:
    rules:
      - action: Ignore # a preemption is not a failure
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: FailJob # bad settings or tasks, which a restart cannot mend
        onExitCodes: {containerName: grpo, operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: coordinator}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: await-servers
          image: memroll-trainer
          command:
            - bash
            - -c
            - |
              up() { for url; do curl --silent --fail --max-time 5 --output /dev/null "$url/health" && return; done; }
              # One replica is enough: the run takes in the others as they come up.
              until up $MEMROLL_EMBEDDER && up ${MEMROLL_POLICY//,/ }; do
                echo "waiting for the embedder and a replica"
                sleep 5
              done
          envFrom:
            - configMapRef: {name: servers}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: grpo
          image: memroll-trainer
          args:
            - train
            - --config=atommem
            - --tasks=/shared/tasks/train.jsonl
            - --eval-tasks=/shared/tasks/dev.jsonl
            - --batches=200
            - --out=/shared/runs/first
            - --fleet=0.0.0.0:4222
            - --metrics=127.0.0.1:9090
            - --set=train.placement=separate
            - --set=train.max_staleness=1
            - --set=trainer.processes=8
            - --set=rollout.outage_timeout=20m
          envFrom:
            - configMapRef: {name: servers}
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
          ports:
            - {name: fleet, containerPort: 4222}
          resources:
            requests: {cpu: "32", memory: 384Gi}
            limits: {nvidia.com/gpu: 8}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: cache, mountPath: /home/memroll/.cache}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shared}
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory}
---
# These stand for --policy and --embedder. List one URL for each replica in policy.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: servers
data:
  MEMROLL_POLICY: http://policy-0.policy:8000,http://policy-1.policy:8000,http://policy-2.policy:8000,http://policy-3.policy:8000
  MEMROLL_EMBEDDER: http://embedder:8000
