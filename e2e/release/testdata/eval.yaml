tasks: {documents: 3, min_questions: 1, max_questions: 2}
eval:
  files: [hotpot.json, locomo.json, longmemeval.json, people.jsonl]
  systems: [crud, rag]
