# One image for all of kubeloop's programs. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t IMAGE .
#
# `--target slim` leaves out what only kapp-controller needs. See docs/deploying.md.

FROM golang:1.26 AS carvel
WORKDIR /src
COPY Makefile ./
COPY tools tools
RUN make .tools/bin/vendir .tools/bin/ytt .tools/bin/kbld .tools/bin/kapp

FROM mambaorg/micromamba:2 AS conda
COPY tools/conda.txt /tmp/conda.txt
RUN micromamba create --yes --quiet --prefix /tmp/tools \
    --override-channels --channel conda-forge --file /tmp/conda.txt

FROM python:3.13-slim AS install
COPY . /src
RUN python -m venv /opt/kubeloop \
    && /opt/kubeloop/bin/pip install --no-cache-dir '/src[carvel,otel]'

FROM python:3.13-slim AS slim
# ssh refuses to run as a user that has no entry.
RUN useradd --uid 65532 --no-log-init --no-create-home --home-dir /tmp kubeloop
COPY --from=install /opt/kubeloop /opt/kubeloop
ENV PATH=/opt/kubeloop/bin:$PATH
USER 65532:65532
CMD ["kubeloop", "--help"]

FROM slim
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=carvel /src/.tools/bin/ /usr/local/bin/
COPY --from=conda --chown=0:0 /tmp/tools/bin/helm /tmp/tools/bin/cue /tmp/tools/bin/sops /usr/local/bin/
USER 65532:65532
