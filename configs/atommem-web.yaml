# The web run of the AtomMem paper (arXiv 2601.08323v3): train on ASearcher, test
# on GAIA and WebWalkerQA. It needs --judge URL, SERPER_API_KEY and JINA_API_KEY.
# The paper does not give its judge, its number of results or the size of a part
# of a page, so those and the prompts are this project's own.

preset: atommem

env:
  web_calls: 40
  chunk_tokens: 4096          # in one part of a page

policy:
  concurrency: 512            # a trajectory that waits for a page keeps its place

reward:
  metric: judge

web:
  backend: live
  max_paid_calls: 10000       # a trial's worth; `grpo train --dry-run` gives the most that a run can make
