# Build from the repository's root: docker build --file docker/cpu.Dockerfile --tag gran .
FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /src/
COPY gran_gpu /src/gran_gpu
RUN pip install --no-cache-dir "/src[dask]"

# Any user can write here, so the caches also work under `docker run --user`.
ENV NUMBA_CACHE_DIR=/tmp/cache/numba MPLCONFIGDIR=/tmp/cache/matplotlib
USER 1000
WORKDIR /data
ENTRYPOINT ["gran"]
CMD ["--help"]
