# shellcheck shell=bash
# The task of plain `make quickstart`: three facts such as "ada lives in lima",
# shown one at a time, and a question about one of them.

guide=docs/guides/first-run.md
settings=(--config quickstart/config.yaml)
words=(--tasks "$out/train.jsonl" --text quickstart/templates/*.tmpl)

# The two splits never share a task.
write_tasks() {
  [ -e "$out/train.jsonl" ] ||
    run rollout data synth --preset tiny --seed "$seed" --tasks 1000 --out "$out/train.jsonl"
  run rollout data synth --preset tiny --seed "$seed" --tasks 500 --split eval --out "$out/eval.jsonl"
}
