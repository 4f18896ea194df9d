fleet:                        # its token is MEMROLL_FLEET_TOKEN
  address: ""                 # HOST:PORT embeds a NATS server; nats://… or tls://… uses an existing cluster
  name: default               # keeps apart the runs that share a cluster
  silence: 10s                # a worker that is silent for this long loses its groups to others
  tls_cert: ""                # PEM files for the embedded server; beyond loopback the default is made from the token
  tls_key: ""
