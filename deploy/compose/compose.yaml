# Valkey, two coordinators and any number of workers on one machine. In this folder:
#   nigari cluster credentials -out=credentials -hosts=coordinator-1,coordinator-2
#   docker compose up --detach --scale worker=3

x-nigari: &nigari
  image: ${NIGARI_IMAGE:-nigari}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Each container gets a volume of its own, which outlives restarts and upgrades.
  volumes: [/var/lib/nigari]

x-coordinator: &coordinator
  <<: *nigari
  command:
    - coordinator
    - -listen=0.0.0.0:7700
    - -http=0.0.0.0:7780
    - -tls-cert=/run/secrets/cert.pem
    - -tls-key=/run/secrets/key.pem
    - -redis=redis://valkey:6379
    - -data-dir=/var/lib/nigari
    - -lease=${NIGARI_LEASE:-10s}
  env_file: [credentials/coordinator.env]
  environment:
    NIGARI_LOG_FORMAT: json
  secrets: [cert.pem, key.pem]
  networks: [default, store]
  depends_on: [valkey]

services:
  valkey:
    image: ${VALKEY_IMAGE:-valkey/valkey:9}
    restart: unless-stopped
    command: >-
      valkey-server --dir /data --appendonly yes --appendfsync always
      --maxmemory-policy noeviction --protected-mode no
    volumes: ["valkey:/data"]
    networks: [store]

  coordinator-1:
    <<: *coordinator
    hostname: coordinator-1
    ports:
      - ${NIGARI_LISTEN_1:-127.0.0.1:7701}:7700
      - ${NIGARI_HTTP_1:-127.0.0.1:7781}:7780

  coordinator-2:
    <<: *coordinator
    hostname: coordinator-2
    ports:
      - ${NIGARI_LISTEN_2:-127.0.0.1:7702}:7700
      - ${NIGARI_HTTP_2:-127.0.0.1:7782}:7780

  worker:
    <<: *nigari
    command: [worker, -data-dir=/var/lib/nigari, "-slots=${NIGARI_SLOTS:-10}"]
    # Add the providers' cloud credentials to this file.
    env_file: [credentials/worker.env]
    environment:
      NIGARI_COORDINATOR: https://coordinator-1:7700,https://coordinator-2:7700
      NIGARI_CA: /run/secrets/ca.pem
      NIGARI_LOG_FORMAT: json
    secrets: [ca.pem]
    # A worker that is stopped finishes its changes first.
    stop_grace_period: 2h

networks:
  # Workers run their users' code, so they are kept away from Valkey.
  store:
    internal: true

volumes:
  valkey:

secrets:
  ca.pem:
    file: credentials/ca.pem
  cert.pem:
    file: credentials/cert.pem
  key.pem:
    file: credentials/key.pem
