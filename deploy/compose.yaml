# One broker, two workers and Prometheus, reachable from this machine only.
#   export TRAILCAST_HTTP_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
name: trailcast

x-worker: &worker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    TRAILCAST_KAFKA_BROKER: kafka:19092
    TRAILCAST_HTTP_TOKEN: ${TRAILCAST_HTTP_TOKEN:?set it to 16 or more characters}
    TRAILCAST_HTTP_PUBLIC_METRICS: "true"
  depends_on:
    kafka:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  worker-1:
    <<: *worker
    hostname: worker-1
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    hostname: worker-2
    volumes: ["worker-2:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    restart: unless-stopped

volumes:
  kafka:
  worker-1:
  worker-2:
