# check=skip=InvalidDefaultArgInFrom

# imgkey.yaml gives the args. What changes most often comes last, so that an edit redoes and pulls the least.
ARG BASE_IMAGE
ARG MICROMAMBA_IMAGE

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE}
RUN --mount=source=install-packages,target=/install-packages /install-packages ca-certificates git make

# 1001 is the user of GitHub's hosted runners, so jobs can write to their checkout.
ARG USER_ID=1001
RUN useradd --create-home --shell /bin/bash --uid "$USER_ID" ci-user && install -d -o ci-user -g ci-user /opt/conda

# The user owns the environment, so jobs can install more.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
ENV MAMBA_ROOT_PREFIX=/opt/conda CONDA_PREFIX=/opt/conda/envs/ci PATH=/opt/conda/envs/ci/bin:$PATH
ARG PYTHON_VERSION
USER ci-user
RUN micromamba create --quiet --yes --name ci --override-channels --channel conda-forge "python=$PYTHON_VERSION" pip && \
    rm -rf /opt/conda/pkgs ~/.cache ~/.mamba

ARG COMPILER
ARG COMPILER_VERSION
USER root
RUN --mount=source=install-packages,target=/install-packages --mount=source=install-compiler,target=/install-compiler \
    /install-compiler "$COMPILER" "$COMPILER_VERSION"
ENV CC=cc CXX=c++

USER ci-user
COPY requirements.txt dev-requirements.txt /opt/requirements/
RUN pip install --no-cache-dir -r /opt/requirements/requirements.txt -r /opt/requirements/dev-requirements.txt
WORKDIR /home/ci-user
CMD ["bash"]
