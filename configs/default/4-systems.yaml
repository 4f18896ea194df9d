systems:                      # crud's own settings are under env
  top_k: 10                   # units that rag, each round of rag2, and http retrieve
  dense_top_k: 6              # whole documents that rag-dense retrieves
  chunk_chars: 1024           # rag packs the turns of a session into chunks of about this size
  summary_tokens: 1024        # in memagent's summary
  record_tokens: 512          # in what +recursive keeps of one question and its evidence
  random_retrieval: false     # every search returns a seeded random choice, as a control
  calls:                      # in which memforest and fluxmem extract, summarise, rank and verify
    temperature: 0            # a reply that cannot be used is asked for again at 0.7 or more
    max_tokens: 4096          # the most for any one reply, with its thinking
    thinking: off             # on | off | auto (the chat template's own choice); with thinking, no schema is sent
    schema: auto              # auto (hold JSON replies to a schema, where the server can) | off
  reranker:
    url: ""                   # a server with vLLM's /rerank route; with none, ranks are fused
    model: ""                 # default: the one served
    concurrency: 32
    timeout: 2m
    attempts: 5
  answerer:                   # a fixed second model that answers from each system's units
    url: ""                   # with none, the policy answers
    model: ""                 # default: the one served
    api: chat                 # tokens | chat
    tokenizer: ""             # folder or hub id; default: where its server loaded the model from
    temperature: 0
    max_tokens: 4096
    thinking: auto            # on | off | auto
  http:                       # an outside system, behind the adapter protocol
    url: ""
    concurrency: 16
    timeout: 30m              # for one request, which may ingest a whole task
    attempts: 3
