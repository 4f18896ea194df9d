fleet:                        # its token is MEMROLL_FLEET_TOKEN
  address: ""                 # HOST:PORT embeds a NATS server; nats://… or tls://… uses an existing cluster
  name: default               # keeps apart the runs that share a cluster
  silence: 10s                # a worker that is silent for this long loses its groups to others
  tls_cert: ""                # PEM files that turn TLS on in the embedded server
  tls_key: ""
