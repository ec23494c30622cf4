# Build from the repository's root: docker build --file docker/cuda.Dockerfile --tag gran-cuda .
# CuPy's wheels bring the CUDA libraries and the NVIDIA runtime brings the driver, so no CUDA base image is needed.
FROM python:3.15-slim

ARG CUDA=13
COPY pyproject.toml README.md LICENSE /src/
COPY gran_gpu /src/gran_gpu
RUN pip install --no-cache-dir "/src[cuda${CUDA},dask]"

ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Any user can write here, so the caches also work under `docker run --user`.
ENV NUMBA_CACHE_DIR=/tmp/cache/numba MPLCONFIGDIR=/tmp/cache/matplotlib CUPY_CACHE_DIR=/tmp/cache/cupy \
    GRAN_CACHE_DIR=/tmp/cache/gran_gpu
USER 1000
WORKDIR /data
ENTRYPOINT ["gran"]
CMD ["doctor"]
