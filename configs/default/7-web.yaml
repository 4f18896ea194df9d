web:                          # the tools of web tasks; the keys are SERPER_API_KEY and JINA_API_KEY
  backend: none               # none | local (a corpus) | live (Serper and Jina Reader) | replay (only what live has cached)
  results: 10                 # of one search
  page_kb: 512                # a longer page is cut
  corpus: ""                  # for local: a file, folder or glob of passages, or a benchmark or task file
  cache: web-cache            # for live and replay: a folder, which runs may share
  max_paid_calls: 10000       # by all runs on that folder together; then a run stops resumably; 0 is no cap
  search:
    url: https://google.serper.dev
    per_minute: 3000          # Serper's smallest package allows 50 a second
  reader:
    url: https://r.jina.ai
    per_minute: 500           # Jina allows 500 with a key, and 20 without
  timeout: 1m                 # for one attempt at one request
  attempts: 3
