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
  fluxmem:
    graph: ""                 # a file from `rollout fluxmem consolidate`, with episodes and skills
    carry: true               # a task's questions go in order, each with the episodes and rewrites of those before
    chunk_chars: 512          # in a passage
    stage1: true              # off: a step starts from the nearest passages by cosine, and nothing else
    top_k: 5                  # passages that a step starts from, out of three times as many candidates
    episodes: 3               # episodes that a step starts from, with their skills
    bm25_weight: 1            # beside the cosine's weight of 1
    verify_weight: 1          # of the model's rating, which takes a call for each candidate; 0 makes none
    stage2: true              # off: no answer is checked, and no context is edited
    rounds: 5                 # T: the most edits of one step's context
    stage3: true              # off: the graph's episodes are used, and its skills are not
    clusters: 0               # skills to induce; 0 is the square root of half the episodes
    skill_rounds: 5           # the most versions of a skill that are scored
    epsilon: 0.01             # a skill is finished when a rewrite adds less than this to its PEMS
  memforest:
    cell_turns: 2             # turns that one call extracts facts from
    cell_chars: 8000          # a cell ends sooner at this size, and a longer turn is cut into several
    cell_gap: 6h              # or at a longer pause
    topic_phrases: []         # or before a turn that has one of these, such as "on another note"
    cell_facts: 15            # the most from one cell
    same_fact: 0.93           # the cosine from which the model is asked whether two facts are one
    session_fanout: 3         # the most children of a node, by kind of tree
    entity_fanout: 8
    scene_fanout: 10
    summary_words: 200        # asked for in a summary of a session or a scene
    entity_words: 250         # and of an entity
    concurrency: 512          # calls in flight for one forest, within policy.concurrency
    trees: 10                 # recalled for a question, besides the user's and a named speaker's
    beam: 10                  # nodes that memforest keeps at each level of a tree
    emb_beam: 3               # and that memforest-emb keeps
    emb_facts: 20             # the most that memforest-emb answers from
