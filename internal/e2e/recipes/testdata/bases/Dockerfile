# The context has a Debian root file system, micromamba and the host's CA bundle.
# The context `recipe` has the install scripts that the torch and xla recipes share.

FROM scratch AS micromamba
COPY micromamba /bin/micromamba

FROM scratch AS debian
ADD debian.tar /
COPY ca.crt /etc/host-ca.crt
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin MAMBA_SSL_VERIFY=/etc/host-ca.crt
# pip must not look for an index.
RUN printf '[global]\nno-index = true\nfind-links = /srv/wheels\n' >/etc/pip.conf && mkdir /srv/wheels

FROM debian AS conda-forge
COPY --from=micromamba /bin/micromamba /usr/local/bin/
ENV CONDA_OVERRIDE_CUDA=12.6

FROM conda-forge AS nvcc
RUN micromamba create -q -y -p /usr/local/cuda -c conda-forge \
      cuda-version=12.6 cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-cuobjdump && \
    cd /usr/local/cuda && rm lib/libstdc++* lib/libgcc* lib/libgomp*

# The recipes' own scripts run here, once. In the tests' builds they then find little left to do.
FROM debian AS plain-runtime
RUN --mount=from=recipe,target=/recipe --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /recipe/install/gcc 11 && /recipe/install/apt libaio-dev && \
    /recipe/install/conda --file /recipe/conda-runtime.txt python=3.10
COPY --from=nvcc /usr/local/cuda/bin/cuobjdump /usr/local/bin/

FROM plain-runtime AS requirements
RUN for name in alpha beta gamma expecttest; do \
      mkdir /$name && cd /$name && touch $name.py && \
      printf '[project]\nname = "%s"\nversion = "1.0"\n' $name >pyproject.toml && \
      /opt/conda/bin/pip wheel -q --no-build-isolation -w /srv/wheels . || exit; \
    done

FROM plain-runtime AS runtime
COPY --from=requirements /srv/wheels /srv/wheels

FROM runtime AS devel
RUN --mount=from=recipe,target=/recipe --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    /recipe/install/apt git make patch pkg-config zlib1g-dev && \
    /recipe/install/conda --file /recipe/conda-runtime.txt --file /recipe/conda-build.txt python=3.10 absl-py
COPY --from=nvcc /usr/local/cuda /usr/local/cuda
RUN mkdir -p /usr/local/cuda/include && printf '#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n' >/usr/local/cuda/include/nccl.h
ENV PATH=/usr/local/cuda/bin:$PATH HPCX_UCC_DIR=/opt/hpcx/ucc HPCX_UCX_DIR=/opt/hpcx/ucx

# Of cuDNN, only the two small libraries that it takes to ask for its version.
FROM conda-forge AS cuda-front
RUN micromamba create -q -y -p /cuda -c conda-forge --no-deps cuda-version=12.1 cuda-cudart_linux-64 libcudnn=9.10 && \
    mkdir /front && cp -L /cuda/targets/*/lib/libcudart.so.12 /cuda/lib/libcudnn.so.9 /cuda/lib/libcudnn_graph.so.9 /front/

FROM debian AS cuda
COPY --from=requirements /srv/wheels /srv/wheels
COPY --from=cuda-front /front /usr/local/cuda/lib
ENV LD_LIBRARY_PATH=/usr/local/cuda/lib

FROM conda-forge AS cuda-libraries
RUN micromamba create -q -y -p /usr/local/cuda -c conda-forge cuda-version=12.1 cuda-cudart libcudnn=9.10

FROM debian AS cuda-full
COPY --from=requirements /srv/wheels /srv/wheels
COPY --from=cuda-libraries /usr/local/cuda /usr/local/cuda
ENV LD_LIBRARY_PATH=/usr/local/cuda/lib
