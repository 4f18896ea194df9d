# shellcheck shell=bash
# The task of `make quickstart TASK=changes`: people move and are withdrawn, and
# the store has room for only three of them.

guide=docs/guides/four-operations.md
settings=(--config quickstart/changes/config.yaml)
words=(--tasks "$out/train.jsonl" --text quickstart/changes/words.txt quickstart/templates/*.tmpl)
teacher_knows="which chunks call for an edit, and not which edit"
# The model must learn to compare two names, which comes late.
warm_start=(--steps 1500 --warmup-steps 30 --set adam_beta2=0.98)
curriculum=(--stage "files=$out/first-stage.jsonl,until_batch=20")
ablated=no-update,no-delete

# A task of the first stage has a move or a withdrawal, and the others have both.
write_tasks() {
  local synth=(rollout data synth --preset changes --seed "$seed")
  [ -e "$out/first-stage.jsonl" ] || run "${synth[@]}" --tasks 200 --events 1 --out "$out/first-stage.jsonl"
  [ -e "$out/train.jsonl" ] || run "${synth[@]}" --tasks 1000 --out "$out/train.jsonl"
  run "${synth[@]}" --tasks 200 --split eval --out "$out/eval.jsonl"
}
