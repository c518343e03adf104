# From the repository's root: docker build -f deploy/Dockerfile -t trailcast:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src ./src
RUN python -m venv /opt/trailcast \
    && /opt/trailcast/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/trailcast /opt/trailcast
RUN useradd --uid 10001 --no-create-home trailcast \
    && install -d -o trailcast -g trailcast /data
# Compiled code suits one kind of CPU, so it is made at the first start and kept on the volume.
ENV PATH=/opt/trailcast/bin:$PATH \
    NUMBA_CACHE_DIR=/data/compiled \
    TRAILCAST_HTTP_HOST=0.0.0.0 \
    TRAILCAST_HTTP_PORT=6066
USER 10001:10001
VOLUME /data
EXPOSE 6066
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/healthz', timeout=5)"]
ENTRYPOINT ["trailcast"]
CMD ["worker", "--state", "/data/state"]
