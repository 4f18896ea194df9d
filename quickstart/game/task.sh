# shellcheck shell=bash
# The task of `make quickstart TASK=game`: the game of cups, a Python class.

guide=docs/guides/environment.md
settings=(--config quickstart/game/config.yaml --set env.module=examples/cups/cups.py:Cups)
words=(--text "$out/train.jsonl" quickstart/game/words.txt quickstart/game/templates/*.tmpl)

write_tasks() {
  run "$python" examples/cups/deal.py --seed "$seed" "$out/train.jsonl" "$out/eval.jsonl"
}
