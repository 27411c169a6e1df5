# The scale-out set-up. docs/guides/deploy.md says how to make the three secrets.
name: kernelshift

x-settings: &settings
  KERNELSHIFT_DATABASE_URL: postgresql://kernelshift:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres:5432/kernelshift
  KERNELSHIFT_BROKER_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379/0
  # On one machine, a shared volume is the store. The service flushes each file before it commits.
  KERNELSHIFT_STORAGE_URL: /files

x-kernelshift: &kernelshift
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *settings
  volumes: ["files:/files"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  api:
    <<: *kernelshift
    environment:
      <<: *settings
      KERNELSHIFT_API_KEY: ${KERNELSHIFT_API_KEY:?Set KERNELSHIFT_API_KEY in .env}
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]

  worker:
    <<: *kernelshift
    command: [worker]
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernelshift
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kernelshift]
      interval: 2s
      retries: 30

  # The job table is the truth, so Redis needs no volume.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30

volumes:
  postgres:
  files:
