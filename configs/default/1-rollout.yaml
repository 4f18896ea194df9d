# Every setting, with its default. A preset or a file of your own lists only
# what it changes, and may begin with `preset: NAME` to build on a preset.

seed: 42                      # decides the tasks built, their order and every request's seed

tasks:
  files: []                   # task files or raw benchmark files; several are mixed in proportion
  shuffle: false              # the first pass too; later passes are always shuffled
  # For building tasks from a raw benchmark file:
  documents: 200              # in a task
  min_questions: 1            # a task has this many half of the time,
  max_questions: 10           # else more, up to this
  limit: 0                    # tasks taken from each file; 0 is all
  conversation_questions: 0   # deal a conversation's questions out to tasks of this many; 0 keeps them together

env:
  dialect: paper              # paper | released: the tags, and how entries are numbered
  layout: shared-prefix       # shared-prefix | chunk-last
  questions: auto             # upfront | after | auto (after for conversations, else upfront)
  drop: []                    # create, read, update, delete, scratchpad, store, memory
  chunk_tokens: 4096
  chunk_overlap: 0            # further tokens shown on each side of a chunk
  chunk_documents: 0          # also end a chunk after this many documents; 0 is off
  top_k: 6                    # entries that a Read shows
  capacity: 0                 # most entries in a store; 0 is no limit
  scratchpad_tokens: 2048
  retrieved_tokens: 2048      # all shown entries together
  query_tokens: 256
  query_instruction: ""       # put before queries, and not entries, for the embedder
  extra_answer_tries: 3       # steps that a question gets beyond its first
  extra_chunk_tries: 3        # the same for a chunk, in the released dialect
  web_calls: 40               # most searches and parts of pages in a web task
  prompts: full               # full | short (a few lines and a worked example, for small models)
  templates: ""               # a folder of NAME.tmpl files that replace the built-in prompts

policy:
  urls: []                    # replicas of one model, with or without /v1
  model: ""                   # default: the one served
  api: tokens                 # tokens (for training) | chat (any OpenAI-compatible server)
  tokenizer: ""               # folder or hub id; default: where the server loaded the model from
  chat_template: ""           # a Jinja file in place of the tokenizer's, or "none" for bare prompts
  thinking: auto              # on | off | auto (the chat template's own choice)
  stop_token_ids: []          # besides the model's own end tokens
  context_tokens: 0           # prompt plus completion; 0 asks the server
  concurrency: 256            # requests in flight, over all replicas
  timeout: 15m                # for one attempt at one request
  attempts: 5                 # at one request
  stall_timeout: 3m           # probe a replica that has finished nothing for this long; the probe gets as long

sampling:                     # all are always sent, so a checkpoint's own defaults never apply
  temperature: 1
  top_p: 1
  top_k: 0                    # 0 is off
  min_p: 0
  repetition_penalty: 1
  presence_penalty: 0
  frequency_penalty: 0
  max_tokens: 4096            # in one completion

embedder:
  url: ""                     # with none, the built-in lexical embedder serves
  model: ""                   # default: the one served
  truncate: true              # let the server cut a text that is too long for the model
  batch_size: 256             # most texts in a request
  concurrency: 8              # requests in flight
  cache_mb: 64                # of vectors for repeated texts
  timeout: 2m
  attempts: 5

judge:                        # used when reward.metric is judge
  url: ""
  model: ""                   # default: the one served
  concurrency: 32
  timeout: 5m
  attempts: 5

reward:
  metric: em                  # em | f1 | judge
  advantage: mean             # mean (reward minus the group's mean) | std | leave-one-out

rollout:
  groups: 0                   # how many `rollout run` samples; 0 is one pass over the tasks
  group_size: 16
  groups_per_batch: 16
  member_attempts: 3          # then the task is set aside
  trajectory_timeout: 2h      # time that one attempt at a trajectory may spend in policy calls
  outage_timeout: 5m          # wait this long for a server that is down, then stop resumably
  max_failures: 8             # stop when this many tasks in a row are set aside
  metrics: ""                 # HOST:PORT on which to serve Prometheus metrics and pprof
