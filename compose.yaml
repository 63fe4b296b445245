# nginx in front of two daemons that share PostgreSQL. docs/containers.md has the steps.

name: shunt

x-daemon: &daemon
  build: .
  restart: unless-stopped
  # Longer than the 30 seconds that turns under way are given.
  stop_grace_period: 45s
  environment:
    SHUNT_DATABASE_URL: postgresql://shunt@postgres/shunt
    # Outside the URL, where some characters would need escapes.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    TEAM_KEY: ${TEAM_KEY:?set it in .env}
    # A spending cap's day begins at midnight in this zone.
    TZ: ${TZ:-UTC}
  configs:
    - source: shunt
      target: /etc/shunt/config.toml
  depends_on:
    postgres:
      condition: service_healthy

services:
  nginx:
    image: nginx:1.28
    restart: unless-stopped
    stop_grace_period: 45s
    ports:
      - "443:443"
    configs:
      - source: nginx
        target: /etc/nginx/nginx.conf
    secrets:
      - source: certificate
        target: /etc/nginx/shunt.crt
      - source: certificate_key
        target: /etc/nginx/shunt.key
    networks:
      proxy:
        ipv4_address: 10.0.0.10
    depends_on:
      shunt1:
        condition: service_healthy
      shunt2:
        condition: service_healthy

  shunt1:
    <<: *daemon
    volumes:
      - shunt1:/var/lib/shunt
    networks:
      database:
      proxy:
        ipv4_address: 10.0.0.11

  shunt2:
    <<: *daemon
    volumes:
      - shunt2:/var/lib/shunt
    networks:
      database:
      proxy:
        ipv4_address: 10.0.0.12

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: shunt
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks:
      - database
    healthcheck:
      # Over TCP, since the image's first start runs a server that has only a Unix socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "shunt"]
      interval: 5s
      start_period: 60s

configs:
  shunt:
    file: examples/compose.toml
  nginx:
    file: examples/nginx.conf

secrets:
  certificate:
    file: shunt.crt
  certificate_key:
    file: shunt.key

networks:
  database:
    internal: true
  # The daemons have the addresses that nginx.conf names, and keep them when they are replaced.
  proxy:
    ipam:
      config:
        - subnet: 10.0.0.8/29

volumes:
  shunt1:
  shunt2:
  postgres:
