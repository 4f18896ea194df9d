seed: 42
tasks:
  files:
    - train.jsonl
  shuffle: false
  documents: 200
  min_questions: 1
  max_questions: 10
  limit: 0
  conversation_questions: 0
env:
  dialect: paper
  layout: shared-prefix
  questions: auto
  drop: []
  chunk_tokens: 4096
  chunk_overlap: 0
  chunk_documents: 0
  top_k: 6
  capacity: 0
  scratchpad_tokens: 8
  retrieved_tokens: 8
  query_tokens: 8
  query_instruction: ""
  extra_answer_tries: 0
  extra_chunk_tries: 3
  web_calls: 40
  templates: templates
policy:
  urls:
    - http://127.0.0.1:40955
  model: ""
  api: tokens
  tokenizer: ""
  chat_template: ""
  thinking: "off"
  stop_token_ids: []
  context_tokens: 0
  concurrency: 256
  timeout: 15m0s
  attempts: 5
  stall_timeout: 3m0s
sampling:
  temperature: 1
  top_p: 1
  top_k: 0
  min_p: 0
  repetition_penalty: 1
  presence_penalty: 0
  frequency_penalty: 0
  max_tokens: 8
embedder:
  url: ""
  model: ""
  truncate: true
  batch_size: 256
  concurrency: 8
  cache_mb: 64
  timeout: 2m0s
  attempts: 5
judge:
  url: ""
  model: ""
  concurrency: 32
  timeout: 5m0s
  attempts: 5
reward:
  metric: em
  advantage: mean
rollout:
  groups: 0
  group_size: 4
  groups_per_batch: 2
  member_attempts: 3
  trajectory_timeout: 2h0m0s
  outage_timeout: 5m0s
  max_failures: 8
  metrics: ""
train:
  batches: 2
  placement: separate
  max_staleness: 0
  refill: 0
  start_trainer: true
  trainer_timeout: 10m0s
  load_timeout: 10m0s
  server_folder: ""
  server_args: []
trainer:
  model: model
  device: cpu
  precision: auto
  processes: 1
  threads: 1
  offload: false
  learning_rate: 0.001
  lora_rank: 0
  lora_alpha: 32
  lora_learning_rate: 1e-05
  adam_beta1: 0.9
  adam_beta2: 0.999
  weight_decay: 0
  warmup_batches: 0
  max_grad_norm: 1
  clip_low: 0.2
  clip_high: 0.28
  importance_cap: 2
  kl_coef: 0
  entropy_coef: 0
  updates_per_batch: 1
  micro_batch_tokens: 16384
  gradient_checkpointing: false
  share_prefixes: true
  shuffle_advantages: false
  optimizer_every: 1
  keep_last: 1
  keep_every: 0
eval:
  files:
    - held-out.jsonl
  limit: 0
  temperature: 1
  repeats: 1
  every: 1
  allow_overlap: false
  systems:
    - crud
  documents: []
  environment: checkpoint
  server_path: ""
  oracle: false
  diagnose: strings
systems:
  top_k: 10
  dense_top_k: 6
  chunk_chars: 1024
  summary_tokens: 1024
  record_tokens: 512
  random_retrieval: false
  calls:
    temperature: 0
    max_tokens: 4096
    thinking: "off"
    schema: auto
  reranker:
    url: ""
    model: ""
    concurrency: 32
    timeout: 2m0s
    attempts: 5
  answerer:
    url: ""
    model: ""
    api: chat
    tokenizer: ""
    temperature: 0
    max_tokens: 4096
    thinking: auto
  http:
    url: ""
    concurrency: 16
    timeout: 30m0s
    attempts: 3
  memforest:
    cell_turns: 2
    cell_chars: 8000
    cell_gap: 6h0m0s
    topic_phrases: []
    cell_facts: 15
    same_fact: 0.93
    session_fanout: 3
    entity_fanout: 8
    scene_fanout: 10
    summary_words: 200
    entity_words: 250
    concurrency: 512
    trees: 10
    beam: 10
    emb_beam: 3
    emb_facts: 20
  fluxmem:
    graph: ""
    carry: true
    chunk_chars: 512
    stage1: true
    top_k: 5
    episodes: 3
    bm25_weight: 1
    verify_weight: 1
    stage2: true
    rounds: 5
    stage3: true
    clusters: 0
    skill_rounds: 5
    epsilon: 0.01
fleet:
  address: ""
  name: default
  silence: 10s
  tls_cert: ""
  tls_key: ""
serve:
  listen: 127.0.0.1:8700
  tls_cert: ""
  tls_key: ""
  max_body_mb: 16
  max_groups: 256
  max_requests: 1024
  max_environments: 8192
  idle_timeout: 30m0s
  transfer_timeout: 2m0s
web:
  backend: none
  results: 10
  page_kb: 512
  corpus: ""
  cache: web-cache
  max_paid_calls: 10000
  search:
    url: https://google.serper.dev
    per_minute: 3000
  reader:
    url: https://r.jina.ai
    per_minute: 500
  timeout: 1m0s
  attempts: 3
