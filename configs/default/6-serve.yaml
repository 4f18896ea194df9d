serve:                        # `rollout serve`
  listen: 127.0.0.1:8700      # an address that other machines can reach needs MEMROLL_SERVE_TOKEN
  tls_cert: ""                # PEM files; with both, the service speaks HTTPS
  tls_key: ""
  max_body_mb: 16             # of one request; a larger one gets 413
  max_groups: 256             # group requests at once, sampling or queued; more get 429
  max_requests: 1024          # environment requests at once; more get 429
  max_environments: 8192      # open at once; more get 429
  idle_timeout: 30m           # close an environment that has had no request for this long
  transfer_timeout: 2m        # to receive one request, and to send one reply; sampling does not count
