#!/usr/bin/env bash
#SBATCH --job-name=memroll
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --signal=B:USR1@180
#SBATCH --open-mode=append
#
# On one node, `grpo train` starts its own servers. On more, the first has the coordinator and
# the trainer; each other has a vLLM replica on every GPU, and a worker. The arguments
# go to `grpo train`:
#
#   sbatch --nodes=4 deploy/train.sbatch --tasks train.jsonl --eval-tasks dev.jsonl --batches 200 --out runs/first
#
# deploy/README.md lists the variables below.
set -euo pipefail

model=${MODEL:-Qwen/Qwen3-8B}
embedding_model=${EMBEDDING_MODEL:-Qwen/Qwen3-Embedding-0.6B}
vllm=${VLLM:-vllm}
read -ra vllm_args <<<"${VLLM_ARGS:-}"
# A direct reload fails if it lacks tensors, but does not suit a server with adapters.
reload_mode=${VLLM_RELOAD_MODE:-$([[ ${VLLM_ARGS:-} == *--enable-lora* ]] && echo layerwise || echo direct)}
patches=()
[[ $reload_mode != direct ]] || patches=(--weight-transfer-config '{"backend":"sparse_disk"}')
per_replica=${REQUESTS_PER_REPLICA:-128}
start_seconds=${START_SECONDS:-1800}
export MEMROLL_CONFIG=${MEMROLL_CONFIG:-atommem}

refuse() {
  echo "train.sbatch: $*" >&2
  exit 2
}
[[ -n ${SLURM_JOB_ID:-} && $# -gt 0 ]] || refuse "submit it with sbatch, followed by the arguments of grpo train"
for program in grpo rollout "$vllm" curl; do
  command -v "$program" >/dev/null || refuse "$program is not on PATH"
done
head=$SLURMD_NODENAME
gpus=${SLURM_GPUS_PER_NODE##*:} # it may be TYPE:COUNT
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "$head")
logs=$PWD/memroll-$SLURM_JOB_ID

# A site's proxy serves the hub, and must not get the calls between the job's own nodes.
# Programs differ in which spelling they read, and some know "*" only when it stands alone.
if [[ ${no_proxy:-} == '*' || ${NO_PROXY:-} == '*' ]]; then
  no_proxy='*'
else
  no_proxy=$(IFS=,; echo "${no_proxy:+$no_proxy,}${NO_PROXY:+$NO_PROXY,}localhost,127.0.0.1,$head,${nodes[*]}")
fi
export no_proxy NO_PROXY=$no_proxy

# Secrets travel in the environment, since every user of a node can read command lines.
secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
MEMROLL_FLEET_TOKEN=${MEMROLL_FLEET_TOKEN:-$(secret)}
VLLM_API_KEY=$(secret)
export MEMROLL_FLEET_TOKEN VLLM_API_KEY MEMROLL_POLICY_KEY=$VLLM_API_KEY MEMROLL_EMBEDDER_KEY=$VLLM_API_KEY

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

# keep NAME NODE COMMAND… runs a command on a node, and again when it fails, up to 5 times in all.
keep() {
  local name=$1 node=$2
  shift 2
  (
    trap 'kill $! 2>/dev/null; wait; exit' TERM
    for _ in 1 2 3 4 5; do
      srun --overlap --nodes=1 --ntasks=1 --nodelist="$node" --gpus-per-node="$gpus" --cpu-bind=none --export=ALL \
        "$@" >>"$logs/$name.log" 2>&1 &
      wait $! && exit
      echo "train.sbatch: $name failed; see $logs/$name.log" >&2
      sleep "${RESTART_SECONDS:-10}" &
      wait $!
    done
  ) &
  steps+=($!)
}

# "${on_gpu[@]}" N COMMAND… gives a command the Nth of the GPUs that Slurm gave its step.
# shellcheck disable=SC2016 # expanded on the node
on_gpu=(bash -c 'IFS=, read -ra all <<<"$CUDA_VISIBLE_DEVICES"; CUDA_VISIBLE_DEVICES=${all[$0]:?no such GPU} exec "$@"')

# await URL STEP returns once a server answers, and fails if it never will.
await() {
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$1/health"; do
    if ((SECONDS > start_seconds)) || ! kill -0 "$2" 2>/dev/null; then
      echo "train.sbatch: $1 did not start; see $logs" >&2
      return 1
    fi
    sleep 1
  done
}

start_fleet() {
  mkdir -p "$logs"
  # The embedder shares a GPU with a replica, and each measures the free memory as it starts.
  embedder=http://${nodes[0]}:8100
  keep embedder "${nodes[0]}" "${on_gpu[@]}" 0 "$vllm" serve "$embedding_model" --host "${nodes[0]}" --port 8100 \
    --runner pooling --max-model-len 2048 --gpu-memory-utilization 0.05
  await "$embedder" "${steps[-1]}" || exit 1

  declare -A replica_step
  replicas=()
  for node in "${nodes[@]}"; do
    for ((gpu = 0; gpu < gpus; gpu++)); do
      port=$((8000 + gpu))
      keep "policy-$node-$gpu" "$node" "${on_gpu[@]}" "$gpu" env VLLM_SERVER_DEV_MODE=1 VLLM_RELOAD_MODE="$reload_mode" "$vllm" serve "$model" \
        --host "$node" --port "$port" --max-model-len 16384 --gpu-memory-utilization 0.85 --generation-config vllm \
        --logprobs-mode processed_logprobs --enable-prompt-tokens-details "${patches[@]}" "${vllm_args[@]}"
      replicas+=("http://$node:$port")
      replica_step[${replicas[-1]}]=${steps[-1]}
    done
    keep "worker-$node" "$node" rollout worker --fleet "tls://$head:4222" --concurrency $((per_replica * gpus))
  done
  # One bad GPU must not idle the rest: the run takes in a replica that comes up later.
  serving=false
  for url in "${replicas[@]}"; do
    if await "$url" "${replica_step[$url]}"; then serving=true; fi
  done
  $serving || exit 1
  servers=(--fleet "$head:4222" --policy "$(IFS=,; echo "${replicas[*]}")" --embedder "$embedder"
    --set train.placement=separate --set train.max_staleness=1 --set trainer.processes="$gpus")
}

if ((${#nodes[@]} > 0)); then
  start_fleet
else
  servers=(--model "$model" --set embedder.model="$embedding_model" --set launch.server=vllm
    --set launch.python="$(dirname "$(command -v "$vllm")")" --set launch.start_timeout="${start_seconds}s"
    --set launch.args="$(IFS=,; echo "${vllm_args[*]}")")
fi
grpo train --metrics 127.0.0.1:9090 "${servers[@]}" "$@" &
coordinator=$!

# USR1 comes three minutes before the time limit: stop in order, and go on in a new allocation.
requeue=false
trap 'requeue=true; kill $coordinator || true' USR1
trap 'kill $coordinator || true' TERM INT
while kill -0 $coordinator 2>/dev/null; do
  wait $coordinator || true # a signal ends a wait early
done
status=0
wait $coordinator || status=$?
if $requeue && ((status != 0)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
