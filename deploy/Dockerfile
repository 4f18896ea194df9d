# From the repository's root:
#   docker build -f deploy/Dockerfile --target rollout -t memroll-rollout .
#   docker build -f deploy/Dockerfile --target trainer -t memroll-trainer .
# vLLM is in neither: it pins other releases of PyTorch and transformers, and has an image of its own.

FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ ./cmd/...

# Workers, `rollout run` and `rollout serve`: no Python and no GPU.
FROM gcr.io/distroless/static-debian13:nonroot AS rollout
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/rollout"]

# `grpo train` and the trainer that it starts. PyTorch's wheels bring their CUDA libraries.
FROM python:3.11-slim-trixie AS trainer
# Triton compiles its launchers with gcc, tini reaps the trainer's processes, and curl waits for servers.
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl gcc libc6-dev tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 65532 memroll
COPY trainer/ /src/trainer/
RUN pip install --no-cache-dir /src/trainer
COPY --from=build /out/ /usr/local/bin/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
WORKDIR /home/memroll
ENTRYPOINT ["tini", "--", "grpo"]
