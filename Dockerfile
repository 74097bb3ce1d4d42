# For the CPU:  docker build --tag leafpool .
# For CUDA:     docker build --tag leafpool:cuda --build-arg TORCH=cu130 .
# Torch's wheels bring the CUDA libraries, so both images start from the same base.

FROM python:3.11-slim-bookworm AS base
# Numba uses a compiled kernel only on the CPU that it was compiled for. Naming one here makes the
# build's kernels fit every host. x86-64-v3 is the choice for a fleet that has AVX2.
ARG KERNEL_CPU=generic
ENV PATH=/opt/leafpool/bin:$PATH \
    NUMBA_CPU_NAME=$KERNEL_CPU \
    NUMBA_CPU_FEATURES=""


FROM base AS build
ARG TORCH=cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/$TORCH
ARG EXTRAS=""
WORKDIR /src
RUN python3 -m venv /opt/leafpool
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY . ./
RUN pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}" \
    && install -m 755 deploy/docker/entrypoint deploy/docker/healthcheck /opt/leafpool/bin \
    && NUMBA_CACHE_DIR=/opt/leafpool/kernels python3 deploy/docker/compile_kernels.py \
    && chmod -R a+rX /opt/leafpool/kernels


FROM base
COPY --from=build /opt/leafpool /opt/leafpool
# GKE mounts the host's NVIDIA driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Beyond loopback the server starts only with LEAFPOOL_TOKEN, mutual TLS or --insecure.
ENV HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    LEAFPOOL_HOST=0.0.0.0 \
    LEAFPOOL_HEALTH_PORT=50052 \
    LEAFPOOL_METRICS_HOST=0.0.0.0 \
    LEAFPOOL_LOG_FORMAT=json
USER 10001:10001
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["healthcheck"]
ENTRYPOINT ["entrypoint"]
CMD ["serve"]
