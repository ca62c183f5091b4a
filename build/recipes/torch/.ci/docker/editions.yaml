# Wheels are built on `devel` with its `build-packages` from apt, and installed on `runtime` with its `packages`.
# The nccl bases bring NCCL, UCC and UCX. `cell` names the cell, and an empty `cuda` builds for the CPU alone.
include:
  - channel: nightly
    cell: base-cuda12.9.1
    edition: base
    cuda: 12.9.1
    nccl: ""
    devel: nvidia/cuda:12.9.1-cudnn-devel-ubuntu24.04
    runtime: nvidia/cuda:12.9.1-cudnn-runtime-ubuntu24.04
    build-packages: ""
    packages: cuda-cupti-12-9
  - channel: nightly
    cell: base-cuda13.0.2
    edition: base
    cuda: 13.0.2
    nccl: ""
    devel: nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
    runtime: nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04
    build-packages: ""
    packages: cuda-cupti-13-0
  - channel: nightly
    cell: nccl-cuda12.9.1
    edition: nccl
    cuda: 12.9.1
    nccl: 2.30.4-1
    devel: &nccl-12-9 ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu24.04-nccl2.30.4-1-2eedd7c
    runtime: *nccl-12-9
    build-packages: libcudnn9-dev-cuda-12
    packages: libcudnn9-cuda-12
  - channel: nightly
    cell: nccl-cuda13.0.2
    edition: nccl
    cuda: 13.0.2
    nccl: 2.30.4-1
    devel: &nccl-13-0 ghcr.io/coreweave/nccl-tests:13.0.2-devel-ubuntu24.04-nccl2.30.4-1-2eedd7c
    runtime: *nccl-13-0
    build-packages: libcudnn9-dev-cuda-13
    packages: libcudnn9-cuda-13
  - channel: nightly
    cell: cpu
    edition: cpu
    cuda: ""
    nccl: ""
    devel: ubuntu:24.04
    runtime: ubuntu:24.04
    build-packages: ""
    packages: ""

  # As they were in August 2023, for the releases of that time.
  - channel: release
    cell: base-cuda12.1.1
    edition: base
    cuda: 12.1.1
    nccl: ""
    devel: nvidia/cuda:12.1.1-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:12.1.1-cudnn8-runtime-ubuntu20.04
    build-packages: ""
    packages: cuda-cupti-12-1
  - channel: release
    cell: base-cuda12.0.1
    edition: base
    cuda: 12.0.1
    nccl: ""
    devel: nvidia/cuda:12.0.1-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:12.0.1-cudnn8-runtime-ubuntu20.04
    build-packages: ""
    packages: cuda-cupti-12-0
  - channel: release
    cell: base-cuda11.8.0
    edition: base
    cuda: 11.8.0
    nccl: ""
    devel: nvidia/cuda:11.8.0-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu20.04
    build-packages: ""
    packages: cuda-cupti-11-8
  - channel: release
    cell: nccl-cuda12.1.1
    edition: nccl
    cuda: 12.1.1
    nccl: 2.18.3-1
    devel: &nccl-12-1 ghcr.io/coreweave/nccl-tests:12.1.1-cudnn8-devel-ubuntu20.04-nccl2.18.3-1-471f0db
    runtime: *nccl-12-1
    build-packages: ""
    packages: ""
  - channel: release
    cell: nccl-cuda12.0.1
    edition: nccl
    cuda: 12.0.1
    nccl: 2.18.3-1
    devel: &nccl-12-0 ghcr.io/coreweave/nccl-tests:12.0.1-cudnn8-devel-ubuntu20.04-nccl2.18.3-1-471f0db
    runtime: *nccl-12-0
    build-packages: ""
    packages: ""
  - channel: release
    cell: nccl-cuda11.8.0
    edition: nccl
    cuda: 11.8.0
    nccl: 2.16.2-1
    devel: &nccl-11-8 ghcr.io/coreweave/nccl-tests:11.8.0-cudnn8-devel-ubuntu20.04-nccl2.16.2-1-471f0db
    runtime: *nccl-11-8
    build-packages: ""
    packages: ""
  - channel: release
    cell: cpu
    edition: cpu
    cuda: ""
    nccl: ""
    devel: ubuntu:20.04
    runtime: ubuntu:20.04
    build-packages: ""
    packages: ""
