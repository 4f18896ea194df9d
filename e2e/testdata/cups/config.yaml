env: {templates: testdata/cups, extra_answer_tries: 0, chunk_tokens: 48, scratchpad_tokens: 8, drop: [store]}
sampling: {max_tokens: 32}
rollout: {group_size: 8, groups_per_batch: 2}
trainer: {threads: 1, learning_rate: 1.0e-04, gradient_checkpointing: false}
