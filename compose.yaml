services:
  forkmind:
    build: .
    command: [start, --workers, "2"]
    environment:
      FORKMIND_DATABASE_URL: postgresql://forkmind@database/forkmind
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      FORKMIND_TOKEN: ${FORKMIND_TOKEN:?Set FORKMIND_TOKEN}
      FORKMIND_ALLOWED_HOSTS: forkmind,${FORKMIND_ALLOWED_HOSTS:-}
    # For a reverse proxy with TLS on this host.
    ports: ["127.0.0.1:4500:4500"]
    volumes: ["forkmind:/data"]
    depends_on:
      database: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 310s

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: forkmind
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, forkmind]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  forkmind:
  database:
