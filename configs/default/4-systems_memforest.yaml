  memforest:
    beam: 10                  # nodes kept at each level of a tree
