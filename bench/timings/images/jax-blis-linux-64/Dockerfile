# jax-blis-linux-64
# Written by `benchgrid lock`. To change it, edit the matrix.
#
# In the folder that has install.py, with BuildKit:
#   docker build --platform linux/amd64 --file jax-blis-linux-64/Dockerfile .
#
# Optional, and kept out of the image:
#   --build-arg BASE=<image>  --build-arg PYPI_MIRROR=<url>  --build-arg CONDA_MIRROR=<url>
#   --secret id=ca,src=<PEM bundle>
#   --secret id=mirrors,src=<file of NAME=value lines: the mirrors, if they need credentials>

ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS base
RUN python3 -m pip --version || { \
      apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-pip \
      && rm -rf /var/lib/apt/lists/*; }
RUN echo "tester:x:10001:10001::/home/tester:/bin/bash" >> /etc/passwd \
 && echo "tester:x:10001:" >> /etc/group \
 && install -d -o 10001 -g 10001 /home/tester /work

# The installers. Later steps mount them, so they add nothing to the image.
FROM base AS installer
ARG PYPI_MIRROR
ARG CONDA_MIRROR
COPY install.py /benchgrid/
RUN --mount=type=secret,id=ca --mount=type=secret,id=mirrors \
    python3 /benchgrid/install.py bootstrap py-rattler==0.30.0 uv==0.14.0

# The locks, cut into a list for each layer. Images whose lists agree share that layer.
FROM installer AS layers
COPY jax-blis-linux-64/lock.json jax-blis-linux-64/requirements.txt /locks/
RUN python3 /benchgrid/install.py split /locks /layers

# What images with other frameworks have too.
FROM base AS shared

# From conda-forge: python 3.12.15 and 19 more.
RUN --mount=from=installer,source=/benchgrid,target=/benchgrid \
    --mount=from=layers,source=/layers/python,target=/layer \
    --mount=type=cache,id=benchgrid,target=/cache \
    --mount=type=secret,id=ca --mount=type=secret,id=mirrors \
    python3 /benchgrid/install.py conda /layer /opt/env /cache

# From conda-forge: numpy 2.5.4, scipy 1.18.1, blis 2.0 and 9 more.
RUN --mount=from=installer,source=/benchgrid,target=/benchgrid \
    --mount=from=layers,source=/layers/blas,target=/layer \
    --mount=type=cache,id=benchgrid,target=/cache \
    --mount=type=secret,id=ca --mount=type=secret,id=mirrors \
    python3 /benchgrid/install.py conda /layer /opt/env /cache

FROM shared

# From PyPI: jax 0.12.2, pytest 9.2.0 and 9 more.
RUN --mount=from=installer,source=/benchgrid,target=/benchgrid \
    --mount=from=layers,source=/layers/pypi,target=/layer \
    --mount=type=cache,id=benchgrid,target=/cache \
    --mount=type=secret,id=ca --mount=type=secret,id=mirrors \
    python3 /benchgrid/install.py pypi /layer /opt/env /cache

ENV PATH=/opt/env/bin:$PATH \
    KERAS_BACKEND=jax \
    LANG=C.UTF-8
USER 10001:10001
WORKDIR /work
CMD ["python", "-m", "pytest"]
