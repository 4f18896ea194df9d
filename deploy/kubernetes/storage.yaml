# Task files and run folders. The trainer writes checkpoints here and the replicas load them,
# so the storage class must allow many nodes at once, and flock.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Ti
