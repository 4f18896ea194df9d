eval:
  files: []                   # held-out tasks for `grpo train`, built as under tasks
  limit: 0                    # tasks taken from each file; 0 is all
  temperature: 0.7            # 0 is greedy
  repeats: 1                  # trajectories of each task
  every: 10                   # batches between evaluations; 0 is only before and after
  allow_overlap: false        # accept held-out questions that are in the training tasks too
