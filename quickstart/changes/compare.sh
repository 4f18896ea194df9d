#!/usr/bin/env bash
# Trains TASK=changes in three ways on each seed, from that seed's tasks and warm start, and prints one table.
# Usage: make compare-credit [OUT=dir] [SEEDS="11 12 13 14 15"]
# Running it again resumes.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The settings were chosen with seed 1.
read -r -a seeds <<<"${SEEDS:-11 12 13 14 15}"
target=compare-credit seed=0 out=${OUT:-runs/compare-credit}
source scripts/stages.sh
export out HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1
unset CONTROL CREDIT REWARD
[ "$(printf '%s\n' "${seeds[@]}" | sort -u | wc -l)" -eq ${#seeds[@]} ] || refuse "SEEDS names a seed twice"

# Each takes a seed. A status of 255 keeps xargs from starting more.
train() {
  env "${@:2}" TASK=changes SEED="$1" OUT="$out/changes-$1" quickstart/run.sh >/dev/null || return 255
  echo "    seed $1 is trained"
}
score_warm_start() {
  local folder=$out/changes-$1
  rollout eval --config quickstart/changes/config.yaml --checkpoint "$folder/warm" --tasks "$folder/eval.jsonl" \
    --out "$folder/warm-eval" >"$folder/warm-eval.log" 2>&1 || { cat "$folder/warm-eval.log" >&2 && return 255; }
}
export -f train score_warm_start

# Calls a function for two seeds at a time.
for_each_seed() {
  printf '%s\n' "${seeds[@]}" | xargs -P 2 -I {} bash -c '"$@"' - "$1" {} "${@:2}"
}

say "1/4 Outcome credit, with the curriculum"
for_each_seed train
say "2/4 Scoring the warm starts"
for_each_seed score_warm_start
say "3/4 Question credit, with the curriculum"
for_each_seed train CREDIT=question
say "4/4 Outcome credit, with no curriculum"
for_each_seed train CONTROL=no-curriculum

folders=() runs=()
for seed in "${seeds[@]}"; do
  folders+=("$out/changes-$seed")
  runs+=("$out/changes-$seed"/{grpo,grpo-question,grpo-no-curriculum})
done
rollout report --as-seeds "${runs[@]}" --out "$out/report.html" >/dev/null
"$python" quickstart/changes/credit_table.py "${folders[@]}"
say "The curves are in $out/report.html"
