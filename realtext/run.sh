#!/usr/bin/env bash
# Trains a pretrained model on real text, and measures what its memory is worth.
# Usage: make real-text [OUT=dir] [SEED=n] [HOTPOTQA=file]
# Every stage resumes or is skipped, so running it again goes on where it stopped.
set -euo pipefail
cd "$(dirname "$0")/.."

target=real-text
seed=${SEED:-1}
out=${OUT:-runs/real-text-$seed}
hotpotqa=${HOTPOTQA:-${MEMROLL_DATA:+$MEMROLL_DATA/hotpotqa/*.json}}
model=HuggingFaceTB/SmolLM2-135M-Instruct
shape=(--docs 2 --questions 1 --limit 520)
held_out=160
batches=12
# Defines say, refuse, claim_out, and run, which logs a command and its output.
source scripts/stages.sh
claim_out

# bf16 is about three times as fast as fp32 on a CPU that has it, and far slower on others.
precision=fp32 dtype=float32
if grep -qsE 'avx512_bf16|amx_bf16' /proc/cpuinfo; then precision=bf16 dtype=bfloat16; fi
settings=(--config realtext/config.yaml --seed "$seed" --set "trainer.precision=$precision"
  --set "train.server_args=--device=cpu,--dtype=$dtype")

say "1/6 Building tasks: a question and the two paragraphs that it needs"
if [ ! -e "$out/tasks.jsonl" ]; then
  if [ -z "$hotpotqa" ]; then
    run rollout data download hotpotqa
    hotpotqa=data/hotpotqa/validation-00000-of-00001.parquet
  fi
  run rollout data build --input "$hotpotqa" "${shape[@]}" --out "$out/tasks.jsonl"
elif [ -n "${HOTPOTQA:-}" ]; then
  run rollout data build --input "$HOTPOTQA" "${shape[@]}" --out "$out/again.jsonl"
  cmp -s "$out/tasks.jsonl" "$out/again.jsonl" || refuse "$out was made from other data than $HOTPOTQA; choose another OUT"
  rm "$out/again.jsonl"
fi
[ "$(wc -l <"$out/tasks.jsonl")" -ge $((2 * held_out)) ] ||
  refuse "$out/tasks.jsonl has fewer than $((2 * held_out)) questions; delete it, and name a larger file as HOTPOTQA"
# The tasks are in a random order, which SEED does not change, and no question is there twice.
head -n $held_out "$out/tasks.jsonl" >"$out/eval.jsonl"
tail -n +$((held_out + 1)) "$out/tasks.jsonl" >"$out/train.jsonl"

say "2/6 Writing demonstrations from the training tasks' evidence"
[ -e "$out/demos.jsonl" ] ||
  run rollout data demos "${settings[@]}" --tasks "$out/train.jsonl" --tokenizer $model --out "$out/demos.jsonl"

say "3/6 Warm-starting the model on them, in $precision; $log has the progress"
[ -e "$out/warm" ] ||
  run memroll-trainer sft --model $model --data "$out/demos.jsonl" --seed "$seed" \
    --epochs 2 --batch-size 16 --learning-rate 3e-4 --device cpu --precision $precision \
    --set gradient_checkpointing=false --set micro_batch_tokens=2048 --out "$out/warm"

say "4/6 Training with GRPO, in groups of 16"
run grpo train "${settings[@]}" --model "$out/warm" --tasks "$out/train.jsonl" --batches $batches --out "$out/grpo"

say "5/6 Scoring the base model, the warm start, the trained model, and that with no memory"
settings+=(--tasks "$out/eval.jsonl")
run rollout eval "${settings[@]}" --model "$out/warm" --checkpoint "$out/warm" --checkpoint "$out/grpo/checkpoints/$batches" \
  --out "$out/checkpoints"
# With a copy of those answers, the ablation samples only the control.
[ -e "$out/control" ] || { mkdir -p "$out/control.part" && cp -R "$out/checkpoints/." "$out/control.part" && mv "$out/control.part" "$out/control"; }
run rollout ablate "${settings[@]}" --checkpoint "$out/grpo" --variant no-memory --out "$out/control"
run rollout eval "${settings[@]}" --model $model --out "$out/base"

say "6/6 Writing the report"
run rollout report "$out/grpo" "$out/base" "$out/checkpoints" "$out/control" --out "$out/report.html"
"$MEMROLL_PYTHON" realtext/table.py "$out" | tee "$out/results.md"

say "Done in $SECONDS s; docs/reference/results.md explains what was made."
say "To see the curves and the trajectories, open this in a browser: $out/report.html"
