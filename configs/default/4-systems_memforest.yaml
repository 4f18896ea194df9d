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
