# MemAgent's memory in the AtomMem paper's set-up: one bounded summary that the
# policy overwrites as it reads and then answers from, with no store. The system
# named memagent plays this environment.

preset: atommem

env:
  drop: [store]               # the scratchpad is the summary
  scratchpad_tokens: 1024
  extra_answer_tries: 0       # there is nothing to search
