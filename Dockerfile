# Targets: cpu (the default), gpu and train. See docs/deployment.md.

FROM python:3.14-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

FROM base AS build
WORKDIR /src
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir /dist . && cp constraints.txt /dist

FROM base AS runtime
# Torch looks its user up by name.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent signavox \
    && python -m venv /opt/signavox
ENV PATH=/opt/signavox/bin:$PATH PYTHONUNBUFFERED=1 SIGNAVOX_HOST=0.0.0.0
# ONNX Runtime would send usage reports to Microsoft.
ENV ORT_DISABLE_TELEMETRY=1

FROM runtime AS train
RUN --mount=from=build,source=/dist,target=/dist \
    pip install --constraint /dist/constraints.txt "$(echo /dist/*.whl)[train]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["signavox-train"]

FROM runtime AS gpu
# Triton and torch.compile call a C or C++ compiler at run time. The base image has Python's headers.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc g++ libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# The two ONNX Runtimes install the same files, so the CPU's goes first. CUDA comes as wheels.
RUN --mount=from=build,source=/dist,target=/dist \
    pip install --constraint /dist/constraints.txt "$(echo /dist/*.whl)[gpu,mp4]" \
    && version=$(sed -n 's/^onnxruntime==//p' /dist/constraints.txt) \
    && pip uninstall --yes onnxruntime \
    && pip install --constraint /dist/constraints.txt torch "onnxruntime-gpu[cuda,cudnn]==$version" \
    && python -c "import signavox.models.signavox.cuda_runner, torch; assert torch.version.cuda"
# Only /tmp is writable.
ENV TRITON_HOME=/tmp TRITON_CACHE_DIR=/tmp/triton TORCHINDUCTOR_CACHE_DIR=/tmp/inductor \
    CUDA_CACHE_PATH=/tmp/cuda XDG_CACHE_HOME=/tmp/cache
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["signavox"]
CMD ["serve"]

FROM runtime AS cpu
RUN --mount=from=build,source=/dist,target=/dist \
    pip install --constraint /dist/constraints.txt "$(echo /dist/*.whl)[mp4]"
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["signavox"]
CMD ["serve"]
