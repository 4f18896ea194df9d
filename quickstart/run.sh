#!/usr/bin/env bash
# Trains a tiny memory policy from nothing, with the commands of a GPU run.
# Usage: make quickstart [TASK=game|changes] [OUT=dir] [SEED=n] [REWARD=FILE.py:NAME] [CREDIT=question]
#   [CONTROL=shuffled|no-memory|no-curriculum]
# A step whose result is there is skipped, so running it again resumes.
set -euo pipefail
cd "$(dirname "$0")/.."

# A task is a folder with a task.sh, and a lesson of the same name in teacher/.
task=${TASK:-facts}
case $task in
  facts) target=quickstart definition=quickstart/task.sh ;;
  *) target=$task definition=quickstart/$task/task.sh ;;
esac
seed=${SEED:-1}
out=${OUT:-runs/$target-$seed}
control=${CONTROL:-}
reward=${REWARD:-}
credit=${CREDIT:-outcome}
# Defines say, refuse, claim_out, and run, which logs a command and its output.
source scripts/stages.sh
export HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1

[[ $task =~ ^[a-z]+$ && -e $definition ]] || target=quickstart refuse "TASK is $task; choose facts, game or changes"
# Defines write_tasks, which ends with eval.jsonl; the flags $settings, for sampling
# and training, and $words, for the tokenizer; and the $guide that explains the task.
# It may also change these:
teacher_knows="the syntax and no strategy"
warm_start=(--steps 600)
curriculum=()
ablated=
source "$definition"

case $control in
  "") change=() ;;
  shuffled) change=(--set trainer.shuffle_advantages=true) ;;
  no-memory) change=(--drop memory) ;;
  no-curriculum)
    [ ${#curriculum[@]} != 0 ] || refuse "only TASK=changes has a curriculum to leave out"
    change=() curriculum=()
    ;;
  *) refuse "CONTROL is $control; choose shuffled, no-memory or no-curriculum" ;;
esac
folder=$out/grpo${control:+-$control}
case $credit in
  outcome) ;;
  question)
    change+=(--set reward.credit=question)
    folder+=-question
    ;;
  *) refuse "CREDIT is $credit; choose outcome or question" ;;
esac
if [ -n "$reward" ]; then
  change+=(--set "reward.function=$reward")
  folder+=-$(basename "${reward%:*}" .py)
  guide=docs/guides/reward.md
fi
claim_out

say "1/5 Generating tasks"
[ -e "$out/eval.jsonl" ] || write_tasks

say "2/5 Making a tiny random model and its tokenizer"
[ -e "$out/random" ] ||
  run memroll-trainer init "${words[@]}" --seed "$seed" --out "$out/random"

# A random model never writes a valid action, so GRPO would have nothing to
# reward. Any chat model can demonstrate the syntax. Here a script stands in for
# one, and as it picks its actions by coin, we keep its failures too.
say "3/5 Recording a scripted teacher, which knows $teacher_knows"
if [ ! -e "$out/demos.jsonl" ]; then
  exec 3< <(go run ./quickstart/teacher "$out/train.jsonl" "$task")
  read -r teacher <&3
  run rollout run "${settings[@]}" --seed "$seed" --tasks "$out/train.jsonl" \
    --api chat --policy "$teacher" --tokenizer "$out/random" --set policy.context_tokens=1024 \
    --group-size 4 --groups-per-batch 250 --out "$out/teacher"
  exec 3<&- # the teacher exits, and has no further part
  run grpo export "$out/teacher" --format sft --min-reward 0 --tokenizer "$out/random" --out "$out/demos.jsonl"
fi

say "4/5 Warm-starting the model on those demonstrations"
[ -e "$out/warm" ] ||
  run memroll-trainer sft --model "$out/random" --data "$out/demos.jsonl" --seed "$seed" \
    "${warm_start[@]}" --learning-rate 2e-3 --device cpu --threads 1 --set gradient_checkpointing=false --out "$out/warm"

# This starts the local model server and the trainer, and stops them at the end.
say "5/5 Training with GRPO${control:+ (control: $control)}"
run grpo train "${settings[@]}" --seed "$seed" --model "$out/warm" ${curriculum+"${curriculum[@]}"} \
  --tasks "$out/train.jsonl" --eval-tasks "$out/eval.jsonl" ${change+"${change[@]}"} --out "$folder"

run rollout report "$folder"

if [ -n "$ablated" ]; then
  say "Playing the held-out tasks again without one operation at a time"
  run rollout ablate "${settings[@]}" --checkpoint "$folder" --tasks "$out/eval.jsonl" \
    --variant "$ablated" --out "$out/ablations/${folder##*/}"
  show_table "Paired differences"
fi

say "Done in $SECONDS s; $guide explains what was made."
say "To see what the policy learnt, open this in a browser: $folder/report.html"
