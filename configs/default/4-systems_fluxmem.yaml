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
