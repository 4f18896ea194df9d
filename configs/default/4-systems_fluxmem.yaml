  fluxmem:
    rounds: 5                 # T: the most edits of one context
