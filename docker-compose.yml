# docker compose up                    Kafka, a replay of simulated alerts, a worker, a subscriber,
#                                      and the page at http://localhost:8000
# ALERTS=./my-alerts docker compose up    the same, replaying a folder of yours
# docker compose --profile scale up    also PostgreSQL, three workers that share it, and Prometheus
# docker compose --profile notify up   also a message for each new target, as docs/notify.md explains
#
# RATE sets the replay's alerts a second, SIMULATED_ALERTS their number, and SITE the page's
# observatory. The path in ALERTS starts with . or /. The worker's metrics are on port 9464. With
# `scale`, its workers write to the topic `scaled`, Prometheus is on port 9090, and
# POSTGRES_PASSWORD sets the database's password. `notify` sends to RAINBOW_NOTIFY_URLS, which belongs
# in a file .env beside this one, and links to the page at PAGE. Give AT=latest for replayed alerts,
# which are not tonight's.
#
# For trying things on one machine: nothing has a login, so ports are published on loopback only.
name: rainbow-broker

x-ours: &ours
  build: { context: ., dockerfile: deploy/Dockerfile }
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *ours
  command: [run, --filter, rising, rainbow-rising]
  restart: on-failure
  stop_grace_period: 30s
  mem_limit: 1g
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/ready")
    interval: 5s
    start_period: 60s

x-settings: &settings
  RAINBOW_SOURCES__ALERTS__SERVERS: kafka:19092
  RAINBOW_SOURCES__ALERTS__TOPICS: alerts
  RAINBOW_OUTPUT__SERVERS: kafka:19092
  RAINBOW_MONITORING__HOST: 0.0.0.0
  RAINBOW_MONITORING__PORT: "9464"

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_NUM_PARTITIONS: "6"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]  # the packets outlive `down`, as the history does
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  simulate:
    <<: *ours
    command: [simulate, --output, /alerts, --alerts, "${SIMULATED_ALERTS:-2000}"]
    volumes: ["simulated:/alerts"]

  replay:
    <<: *ours
    command: [replay, /alerts, --rate, "${RATE:-50}"]
    environment: *settings
    volumes: ["${ALERTS:-simulated}:/alerts:ro"]
    depends_on:
      kafka: { condition: service_healthy }
      simulate: { condition: service_completed_successfully }

  worker:
    <<: *worker
    environment:
      <<: *settings
      RAINBOW_HISTORY__PATH: /data/history.sqlite
    volumes: ["history:/data"]
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      kafka: { condition: service_healthy }

  subscriber:
    <<: *ours
    command: [tail]
    environment: *settings
    depends_on:
      worker: { condition: service_healthy }

  page:
    <<: *ours
    command:
      - serve
      - --host=0.0.0.0
      - --port=8000
      - --allow-host=localhost
      - --store=/data/page.sqlite
      - --site=${SITE:-palomar}
    environment: *settings
    restart: on-failure
    volumes: ["page:/data"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/api/status")
      interval: 5s
      start_period: 60s
    depends_on:
      worker: { condition: service_healthy }

  notify:
    <<: *ours
    profiles: [notify]
    command:
      - notify
      - --state=/data/notify.state
      - --site=${SITE:-palomar}
      - --page=${PAGE:-http://localhost:8000}
      - --at=${AT:-now}
    environment:
      <<: *settings
      RAINBOW_NOTIFY_URLS: ${RAINBOW_NOTIFY_URLS:-}
    restart: on-failure
    volumes: ["notify:/data"]
    depends_on:
      worker: { condition: service_healthy }

  # These have a group and topics of their own: one group must share one history.
  workers:
    <<: *worker
    profiles: [scale]
    deploy: { replicas: 3 }
    command: [run, --output-topic, scaled, --filter, rising, scaled-rising]
    environment:
      <<: *settings
      RAINBOW_SOURCES__ALERTS__GROUP: scaled
      RAINBOW_OUTPUT__REJECTED_TOPIC: scaled-rejected
      RAINBOW_HISTORY__URL: postgresql://rainbow@postgres:5432/rainbow
      PGPASSWORD: ${POSTGRES_PASSWORD:-rainbow}
    depends_on:
      kafka: { condition: service_healthy }
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:16
    profiles: [scale]
    environment:
      POSTGRES_USER: rainbow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-rainbow}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rainbow]
      interval: 5s
      start_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [scale]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

volumes:
  kafka:
  simulated:
  history:
  page:
  notify:
  postgres:
