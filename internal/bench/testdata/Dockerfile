# A small cousin of a PyTorch CI image: about 4 GB in 53,000 files.
ARG BASE
FROM $BASE
ENV MAMBA_ROOT_PREFIX=/var/cache/mamba CONDA_OVERRIDE_CUDA=12.9

ARG CUDA_PACKAGES
RUN --mount=type=secret,id=ca \
    MAMBA_SSL_VERIFY=/run/secrets/ca micromamba create -qy -p /opt/cuda -c conda-forge $CUDA_PACKAGES && \
    rm -r $MAMBA_ROOT_PREFIX

ARG COMPILERS
RUN apt-get update -qq && apt-get install -qqy --no-install-recommends $COMPILERS >/dev/null && rm -r /var/lib/apt/lists

ARG TORCH
RUN --mount=type=secret,id=ca \
    MAMBA_SSL_VERIFY=/run/secrets/ca micromamba create -qy -p /opt/python -c conda-forge python=3.11 $TORCH && \
    rm -r $MAMBA_ROOT_PREFIX

COPY requirements.txt /tmp/
RUN --mount=type=secret,id=ca \
    MAMBA_SSL_VERIFY=/run/secrets/ca micromamba install -qy -p /opt/python -c conda-forge --freeze-installed $(cat /tmp/requirements.txt) && \
    rm -r $MAMBA_ROOT_PREFIX
ENV PATH=/opt/python/bin:$PATH
