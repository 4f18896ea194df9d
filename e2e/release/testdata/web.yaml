tasks: {files: [web.jsonl], shuffle: false}
rollout: {groups: 4, group_size: 3, groups_per_batch: 2}
web: {backend: replay, cache: web-cache}
