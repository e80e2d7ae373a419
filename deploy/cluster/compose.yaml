# Three NATS servers and three daemons on one host. Run ./setup first; see ../README.md.
name: orchestrator

x-nats: &nats
  image: nats:2.15.3
  command: [-c, /etc/nats/server.conf]
  restart: unless-stopped

x-daemon: &daemon
  image: orchestrator
  pull_policy: never
  # HTTP is plain, so it is published on the host's loopback only.
  command: [serve, --http, "0.0.0.0:7420", --behind-proxy, --replicas, "3"]
  env_file: secrets/daemon.env
  environment:
    ORCHESTRATOR_NATS_URL: tls://n1:4222,tls://n2:4222,tls://n3:4222
    ORCHESTRATOR_NATS_CA: /run/secrets/ca.pem
    ORCHESTRATOR_MODEL:
    OPENAI_BASE_URL:
    OPENAI_API_KEY:
  secrets: [ca.pem]
  configs: [{source: orchestrator, target: /etc/orchestrator/orchestrator.toml}]
  cap_drop: [ALL]
  # For sandboxes and build steps, add "seccomp=unconfined", "apparmor=unconfined" and "systempaths=unconfined".
  security_opt: [no-new-privileges]
  depends_on: [n1, n2, n3]
  restart: unless-stopped

services:
  n1:
    <<: *nats
    secrets: [{source: n1.conf, target: /etc/nats/server.conf}, ca.pem, cert.pem, key.pem]
    volumes: ["n1:/var/lib/nats"]
  n2:
    <<: *nats
    secrets: [{source: n2.conf, target: /etc/nats/server.conf}, ca.pem, cert.pem, key.pem]
    volumes: ["n2:/var/lib/nats"]
  n3:
    <<: *nats
    secrets: [{source: n3.conf, target: /etc/nats/server.conf}, ca.pem, cert.pem, key.pem]
    volumes: ["n3:/var/lib/nats"]
  d1:
    <<: *daemon
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["d1:/var/lib/orchestrator"]
  d2:
    <<: *daemon
    ports: ["127.0.0.1:7421:7420"]
    volumes: ["d2:/var/lib/orchestrator"]
  d3:
    <<: *daemon
    ports: ["127.0.0.1:7422:7420"]
    volumes: ["d3:/var/lib/orchestrator"]

configs:
  orchestrator: {file: orchestrator.toml}

secrets:
  ca.pem: {file: secrets/ca.pem}
  cert.pem: {file: secrets/cert.pem}
  key.pem: {file: secrets/key.pem}
  n1.conf: {file: secrets/n1.conf}
  n2.conf: {file: secrets/n2.conf}
  n3.conf: {file: secrets/n3.conf}

volumes: {n1: {}, n2: {}, n3: {}, d1: {}, d2: {}, d3: {}}
