# check=skip=InvalidDefaultArgInFrom

# The context is the checkout, and each stage copies only what it reads. imgkey.yaml gives the args and the named
# contexts: `source` is another project's source tree, and the others hold wheels.
ARG DEVEL_IMAGE
ARG TEST_IMAGE
ARG MICROMAMBA_IMAGE

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${DEVEL_IMAGE} AS toolchain
ARG GCC_VERSION
RUN --mount=source=.ci/docker/install,target=/install \
    /install/gcc "$GCC_VERSION" && /install/apt git make patch pkg-config zlib1g-dev
ARG PYTHON_VERSION
COPY .ci/docker/conda-runtime.txt .ci/docker/conda-build.txt /
RUN --mount=source=.ci/docker/install,target=/install \
    --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /install/conda --file /conda-runtime.txt --file /conda-build.txt "python=$PYTHON_VERSION"
ENV PATH=/opt/conda/bin:$PATH CONDA_PREFIX=/opt/conda
COPY .ci/docker/compile/ /usr/local/bin/
WORKDIR /src

# A stage of its own runs beside the toolchain's installation, so a bad list fails in seconds.
FROM ${DEVEL_IMAGE} AS arch-check
ARG CUDA_ARCHS
RUN --mount=source=.ci/docker/compile,target=/compile /compile/check-cuda-archs "$CUDA_ARCHS" && touch /archs-checked

FROM toolchain AS build-torch-cuda
COPY --from=arch-check /archs-checked /
ARG CUDA_ARCHS
ARG PYTORCH_BUILD_VERSION
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    USE_CUDA=1 TORCH_CUDA_ARCH_LIST="$CUDA_ARCHS" BUILD_TEST=0 PYTORCH_BUILD_NUMBER=0 build-wheel

FROM toolchain AS build-torch-cpu
ARG PYTORCH_BUILD_VERSION
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    USE_CUDA=0 BUILD_TEST=0 PYTORCH_BUILD_NUMBER=0 build-wheel

FROM toolchain AS build-triton
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    if [ -f python/setup.py ]; then cd python; fi && build-wheel

FROM toolchain AS build-vision
RUN --mount=from=torch,target=/mnt pip install --no-cache-dir /mnt/*.whl
ARG BUILD_VERSION
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    build-wheel

# XLA's Bazel workspace takes its parent folder for the torch source.
FROM toolchain AS workspace
ARG BAZEL_VERSION
RUN --mount=source=.ci/docker/install,target=/install \
    --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    command -v bazel || /install/conda "bazel=$BAZEL_VERSION"
COPY .ci/docker/with-bazel /usr/local/bin/
# Bazel's actions run with a fixed PATH, which lacks conda's folder.
RUN ln -sf /opt/conda/bin/python3 /usr/local/bin/python3
WORKDIR /pytorch/xla
COPY .bazelrc .bazelversion BUILD WORKSPACE build_util.py requirements* ./
COPY bazel/ bazel/
COPY openxla_patches/ openxla_patches/

# The plugin uses nothing of torch, and so is not built again when torch moves.
FROM workspace AS build-cuda-plugin
COPY --from=arch-check /archs-checked /
# As a pattern, this may match nothing.
COPY plugin[s]/cud[a] plugins/cuda/
ARG CUDA_ARCHS
# Without a list, XLA compiles for 3.5, which CUDA 12 dropped.
RUN --mount=type=cache,id=bazel,target=/bazel \
    --mount=type=secret,id=remote-cache --mount=type=secret,id=gcloud-key --mount=type=secret,id=max-jobs \
    mkdir /wheels && touch /pytorch/WORKSPACE && \
    if [ -f plugins/cuda/setup.py ]; then \
      cd plugins/cuda && \
      USE_CUDA=0 XLA_CUDA=1 TF_CUDA_COMPUTE_CAPABILITIES="$(echo $CUDA_ARCHS | sed 's/+PTX//g; s/[ ;]/,/g')" with-bazel build-wheel; \
    fi

FROM workspace AS build-torch-xla
COPY --from=source / /pytorch/
# Bazel wants torch as its own build leaves it: libraries in build/lib, headers in torch/include, the wheel in dist.
COPY --from=torch / /pytorch/dist/
RUN pip install --no-cache-dir /pytorch/dist/*.whl && \
    installed=$(cd / && python -c 'import torch; print(torch.__path__[0])') && \
    mkdir -p /pytorch/build && cp -a "$installed/lib" /pytorch/build/ && cp -a "$installed/include" /pytorch/torch/
COPY .gitignore LICENSE README.md setup.py pyproject.tom[l] ./
COPY codegen/ codegen/
# From July to October 2025, the wheel held torchax too.
COPY torcha[x]/torcha[x] torchax/torchax/
COPY torch_xla/ torch_xla/
RUN --mount=type=cache,id=bazel,target=/bazel \
    --mount=type=secret,id=remote-cache --mount=type=secret,id=gcloud-key --mount=type=secret,id=max-jobs \
    make-repository && GIT_VERSIONED_XLA_BUILD=0 with-bazel build-wheel

FROM scratch AS torch-cuda-wheel
COPY --from=build-torch-cuda /wheels/ /

FROM scratch AS torch-cpu-wheel
COPY --from=build-torch-cpu /wheels/ /

FROM scratch AS triton-wheel
COPY --from=build-triton /wheels/ /

FROM scratch AS vision-wheel
COPY --from=build-vision /wheels/ /

FROM scratch AS cuda-plugin-wheel
COPY --from=build-cuda-plugin /wheels/ /

FROM scratch AS torch-xla-wheel
COPY --from=build-torch-xla /wheels/ /

# torch_xla changes most often, so it is installed last.
FROM ${TEST_IMAGE} AS test-base
ARG GCC_VERSION
RUN --mount=source=.ci/docker/install,target=/install /install/gcc "$GCC_VERSION"
ARG PYTHON_VERSION
RUN --mount=source=.ci/docker/install,target=/install \
    --mount=source=.ci/docker/conda-runtime.txt,target=/conda-runtime.txt \
    --mount=source=.ci/docker/conda-test.txt,target=/conda-test.txt \
    --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /install/conda --file /conda-runtime.txt --file /conda-test.txt "python=$PYTHON_VERSION"
ENV PATH=/opt/conda/bin:$PATH
RUN --mount=source=.ci/docker/pip-test.txt,target=/pip-test.txt pip install --no-cache-dir --requirement /pip-test.txt
RUN --mount=from=torch,target=/mnt/torch --mount=from=vision,target=/mnt/vision --mount=from=plugin,target=/mnt/plugin \
    pip install --no-cache-dir /mnt/*/*.whl

FROM test-base AS test-cpu-torch
RUN --mount=from=torch-xla,target=/mnt pip install --no-cache-dir /mnt/*.whl

FROM test-base AS test-cuda-torch
RUN --mount=from=triton,target=/mnt pip install --no-cache-dir /mnt/*.whl
RUN --mount=from=torch-xla,target=/mnt pip install --no-cache-dir /mnt/*.whl
