# The daemon, with the postgres extra. docs/containers.md says how to run it.

FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/shunt && /opt/shunt/bin/pip install --no-cache-dir ".[postgres]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home shunt && install -d -o shunt -g shunt -m 700 /var/lib/shunt
COPY --from=build /opt/shunt /opt/shunt
# Mount your own config over this one.
COPY shunt/config/default.toml /etc/shunt/config.toml
ENV PATH=/opt/shunt/bin:$PATH
ENV SHUNT_CONFIG=/etc/shunt/config.toml
ENV SHUNT_HOME=/var/lib/shunt
ENV SHUNT_SERVER__BIND=0.0.0.0:3001
# By number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /var/lib/shunt
EXPOSE 3001
# http.client, unlike urllib, ignores HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "from http.client import HTTPConnection; c = HTTPConnection('127.0.0.1', 3001); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# With no shell in between, SIGTERM reaches the daemon, which finishes its turns.
ENTRYPOINT ["shunt"]
CMD ["start", "--foreground"]
