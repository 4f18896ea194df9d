env: {templates: testdata/web, web_calls: 2, extra_answer_tries: 0, chunk_tokens: 48, query_tokens: 8, scratchpad_tokens: 8, drop: [store]}
sampling: {max_tokens: 32}
rollout: {group_size: 16, groups_per_batch: 2}
trainer: {threads: 1, learning_rate: 1.0e-04, gradient_checkpointing: false}
web: {backend: local, results: 1}
