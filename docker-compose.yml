# The scale-out set-up. docs/deployment.md says how to make the four secrets.
name: kernelshift

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: kernelshift
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set S3_SECRET in .env}

x-settings: &settings
  <<: *s3-credentials
  AWS_ENDPOINT_URL: http://store:8333
  AWS_DEFAULT_REGION: us-east-1
  KERNELSHIFT_DATABASE_URL: postgresql://kernelshift:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres:5432/kernelshift
  KERNELSHIFT_BROKER_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379/0
  KERNELSHIFT_STORAGE_URL: s3://kernelshift/files

x-kernelshift: &kernelshift
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *settings
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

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

  # Only the S3 port asks for credentials, so the other ports stay inside the container.
  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      <<: *s3-credentials
      WEED_MASTER_VOLUME_GROWTH_COPY_1: "1"
    volumes: ["store:/data"]

  # Creates the bucket as soon as the store answers, and ends.
  bucket:
    build: .
    entrypoint: [python, -c]
    command:
      - |
        import s3fs, time
        for attempt in range(60):
            try:
                s3fs.S3FileSystem().makedirs("kernelshift", exist_ok=True)
                break
            except Exception as error:
                print(error)
                time.sleep(1)
        else:
            exit(1)
    environment: *settings
    healthcheck: {disable: true}
    depends_on: [store]

volumes:
  postgres:
  store:
