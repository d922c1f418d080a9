FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/forkmind \
    && /opt/forkmind/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,otel]'

FROM python:3.11-slim
COPY --from=build /opt/forkmind /opt/forkmind
RUN useradd --create-home --home-dir /data --uid 10001 forkmind
USER forkmind
WORKDIR /data
# The spool, capsules with their keys, the token and, without PostgreSQL, the history.
VOLUME /data
ENV PATH=/opt/forkmind/bin:$PATH FORKMIND_HOST=0.0.0.0 FORKMIND_DIR=/data/.forkmind
EXPOSE 4500
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4500/health')"]
ENTRYPOINT ["forkmind"]
CMD ["start"]
