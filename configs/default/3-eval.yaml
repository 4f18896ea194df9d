eval:
  files: []                   # held-out tasks, built as under tasks
  limit: 0                    # tasks taken from each file; 0 is all
  temperature: 0.7            # 0 is greedy
  repeats: 1                  # trajectories of each task
  every: 10                   # batches between the evaluations of `grpo train`; 0 is only before and after
  allow_overlap: false        # accept held-out questions that are in the training tasks too
  # For `rollout eval` and `rollout ablate`:
  systems: [crud]
  documents: []               # build tasks at each of these sizes; default: tasks.documents
  environment: checkpoint     # checkpoint (the one that it was trained in) | settings
  server_path: ""             # HERE=THERE, if the servers see the folder HERE under another path
  oracle: false               # also answer each question from the units made from its evidence
  diagnose: strings           # strings | judge: what decides whether a memory holds a fact
