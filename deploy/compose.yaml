# Needs SECRET_KEY, ALLOWED_HOSTS and POSTGRES_PASSWORD in the environment, and a TLS proxy in front of port 8000.
x-belfry: &belfry
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  environment:
    SECRET_KEY: ${SECRET_KEY:?}
    ALLOWED_HOSTS: ${ALLOWED_HOSTS:?}
    DATABASE_URL: postgres://postgres:${POSTGRES_PASSWORD:?}@database/postgres
    FORWARDED_ALLOW_IPS: "*"  # the port is published on loopback, so only the proxy reaches it
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s

  migrate:
    <<: *belfry
    command: [python, manage.py, migrate]
    restart: "no"
    depends_on:
      database: {condition: service_healthy}

  site:
    <<: *belfry
    ports: ["127.0.0.1:8000:8000"]

  scheduler:
    <<: *belfry
    command: [python, manage.py, runscheduler]
    stop_grace_period: 45s  # the drain takes up to 25 s
    healthcheck:
      test: [CMD, python, manage.py, schedulerhealth, --local]
      interval: 30s
      start_period: 20s

volumes:
  data:
