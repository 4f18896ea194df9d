apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: memroll
# storage.yaml is applied apart, so that `kubectl delete -k` leaves the runs.
resources:
  - network.yaml
  - policy.yaml
  - embedder.yaml
  - coordinator.yaml
  - workers.yaml
# Name your own builds of deploy/Dockerfile here. Both must be of one release.
images:
  - {name: memroll-rollout, newName: registry.example/memroll-rollout, newTag: 0.1.0}
  - {name: memroll-trainer, newName: registry.example/memroll-trainer, newTag: 0.1.0}
  - {name: vllm/vllm-openai, newTag: v0.35.0}
