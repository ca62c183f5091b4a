# check=skip=InvalidDefaultArgInFrom

# imgkey.yaml gives the args and the named contexts: `source` is a project's source tree, `base` is a torch
# image, and the others hold wheels. Each image is keyed by the stages that its target reaches, and no others.
ARG DEVEL_IMAGE
ARG RUNTIME_IMAGE
ARG MICROMAMBA_IMAGE

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${DEVEL_IMAGE} AS toolchain
ARG GCC_VERSION
ARG BUILD_PACKAGES
RUN --mount=source=install,target=/install \
    /install/gcc "$GCC_VERSION" && /install/apt git make patch pkg-config zlib1g-dev $BUILD_PACKAGES
ARG PYTHON_VERSION
ARG CONDA_PINS
COPY conda-runtime.txt conda-build.txt /
RUN --mount=source=install,target=/install \
    --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /install/conda --file /conda-runtime.txt --file /conda-build.txt "python=$PYTHON_VERSION" $CONDA_PINS
ENV PATH=/opt/conda/bin:$PATH CONDA_PREFIX=/opt/conda
COPY compile/ /usr/local/bin/
WORKDIR /src

# A stage of its own runs beside the toolchain's installation, so a bad list fails in seconds.
FROM ${DEVEL_IMAGE} AS arch-check
ARG USE_CUDA
ARG TORCH_CUDA_ARCH_LIST
RUN --mount=source=compile/check-cuda-archs,target=/check-cuda-archs \
    if [ "$USE_CUDA" = 1 ]; then /check-cuda-archs "$TORCH_CUDA_ARCH_LIST"; fi && touch /archs-checked

FROM toolchain AS edition-toolchain
COPY --from=arch-check /archs-checked /
ARG USE_CUDA
ARG TORCH_CUDA_ARCH_LIST
ENV USE_CUDA=$USE_CUDA FORCE_CUDA=$USE_CUDA TORCH_CUDA_ARCH_LIST=$TORCH_CUDA_ARCH_LIST TORCH_NVCC_FLAGS="-Xfatbin -compress-all"

FROM edition-toolchain AS build-torch
ARG EDITION
ARG PYTORCH_BUILD_VERSION
ARG TORCH_BUILD_ENV
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    if [ "$EDITION" = nccl ]; then \
      export USE_DISTRIBUTED=1 USE_SYSTEM_NCCL=1 USE_UCC=1 USE_SYSTEM_UCC=1 \
        UCC_HOME="$HPCX_UCC_DIR" UCX_HOME="$HPCX_UCX_DIR" CMAKE_PREFIX_PATH="$HPCX_UCC_DIR:$HPCX_UCX_DIR"; \
    fi && \
    BUILD_TEST=0 PYTORCH_BUILD_NUMBER=0 env --split-string "$TORCH_BUILD_ENV" build-wheel

FROM toolchain AS build-triton
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    if [ -f python/setup.py ]; then cd python; fi && build-wheel

FROM edition-toolchain AS torch-toolchain
RUN --mount=source=install,target=/install --mount=from=torch,target=/mnt /install/wheels /mnt

FROM torch-toolchain AS build-vision
ARG BUILD_VERSION
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    build-wheel

FROM torch-toolchain AS build-audio
ARG BUILD_VERSION
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    make-repository && build-wheel

FROM torch-toolchain AS build-deepspeed
RUN --mount=source=install,target=/install /install/apt libaio-dev
COPY build-deepspeed /usr/local/bin/
ARG CPU_LEVEL
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    build-deepspeed

FROM torch-toolchain AS build-flash
ARG CXX_STANDARD
# Its setup.py names a C++ standard, which must be as new as that of torch's headers.
# Each of its nvcc runs has four threads. Later versions download a ready wheel unless told not to.
RUN --mount=from=source,target=/src,rw --mount=type=cache,id=ccache,target=/ccache \
    --mount=type=secret,id=max-jobs \
    sed -i "s/-std=c++17/-std=c++$CXX_STANDARD/" setup.py && GIB_PER_JOB=8 FLASH_ATTENTION_FORCE_BUILD=TRUE build-wheel

FROM scratch AS torch-wheel
COPY --from=build-torch /wheels/ /

FROM scratch AS triton-wheel
COPY --from=build-triton /wheels/ /

FROM scratch AS vision-wheel
COPY --from=build-vision /wheels/ /

FROM scratch AS audio-wheel
COPY --from=build-audio /wheels/ /

FROM scratch AS deepspeed-wheel
COPY --from=build-deepspeed /wheels/ /

FROM scratch AS flash-wheel
COPY --from=build-flash /wheels/ /

FROM ${RUNTIME_IMAGE} AS torch-image
ARG GCC_VERSION
ARG RUNTIME_PACKAGES
# Triton and torch.compile need a compiler when they run.
RUN --mount=source=install,target=/install /install/gcc "$GCC_VERSION" && /install/apt $RUNTIME_PACKAGES
ARG PYTHON_VERSION
ARG CONDA_PINS
RUN --mount=source=install,target=/install --mount=source=conda-runtime.txt,target=/conda-runtime.txt \
    --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /install/conda --file /conda-runtime.txt "python=$PYTHON_VERSION" $CONDA_PINS
ARG TORCH_CUDA_ARCH_LIST
ENV PATH=/opt/conda/bin:$PATH TORCH_CUDA_ARCH_LIST=$TORCH_CUDA_ARCH_LIST
# The smoke tests fail here, and not in someone's job, if the runtime base lacks a library.
RUN --mount=from=torch,target=/mnt/torch --mount=from=triton,target=/mnt/triton \
    --mount=source=install,target=/install --mount=source=compile/smoke_test.py,target=/smoke_test.py \
    /install/wheels /mnt && python /smoke_test.py /mnt
RUN --mount=from=vision,target=/mnt/vision --mount=from=audio,target=/mnt/audio \
    --mount=source=install,target=/install --mount=source=compile/smoke_test.py,target=/smoke_test.py \
    /install/wheels /mnt && python /smoke_test.py /mnt

FROM base AS extras-image
RUN --mount=source=install,target=/install /install/apt libaio-dev
# Their smoke tests ran where they were built.
RUN --mount=from=deepspeed,target=/mnt/deepspeed --mount=from=flash,target=/mnt/flash \
    --mount=source=install,target=/install /install/wheels /mnt
