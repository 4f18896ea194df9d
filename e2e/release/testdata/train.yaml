tasks: {files: [train.jsonl]}
env: {templates: templates, extra_answer_tries: 0, scratchpad_tokens: 8, retrieved_tokens: 8, query_tokens: 8}
policy: {thinking: "off"}
sampling: {max_tokens: 8}
rollout: {group_size: 4, groups_per_batch: 2}
trainer: {device: cpu, threads: 1, learning_rate: 1.0e-03, gradient_checkpointing: false, optimizer_every: 1, keep_last: 1}
eval: {files: [held-out.jsonl], every: 1, temperature: 1}
