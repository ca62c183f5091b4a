# The cells that releases and nightlies share. Wheels are built on `devel` and installed on `runtime`,
# along with the apt `packages` that it lacks. The nccl bases bring NCCL, UCC and UCX.
include:
  - edition: base
    cuda: 12.1.1
    nccl: ""
    devel: nvidia/cuda:12.1.1-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:12.1.1-cudnn8-runtime-ubuntu20.04
    packages: cuda-cupti-12-1
  - edition: base
    cuda: 12.0.1
    nccl: ""
    devel: nvidia/cuda:12.0.1-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:12.0.1-cudnn8-runtime-ubuntu20.04
    packages: cuda-cupti-12-0
  - edition: base
    cuda: 11.8.0
    nccl: ""
    devel: nvidia/cuda:11.8.0-cudnn8-devel-ubuntu20.04
    runtime: nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu20.04
    packages: cuda-cupti-11-8
  - edition: nccl
    cuda: 12.1.1
    nccl: 2.18.3-1
    devel: &nccl-12-1 ghcr.io/coreweave/nccl-tests:12.1.1-cudnn8-devel-ubuntu20.04-nccl2.18.3-1-471f0db
    runtime: *nccl-12-1
    packages: ""
  - edition: nccl
    cuda: 12.0.1
    nccl: 2.18.3-1
    devel: &nccl-12-0 ghcr.io/coreweave/nccl-tests:12.0.1-cudnn8-devel-ubuntu20.04-nccl2.18.3-1-471f0db
    runtime: *nccl-12-0
    packages: ""
  - edition: nccl
    cuda: 11.8.0
    nccl: 2.16.2-1
    devel: &nccl-11-8 ghcr.io/coreweave/nccl-tests:11.8.0-cudnn8-devel-ubuntu20.04-nccl2.16.2-1-471f0db
    runtime: *nccl-11-8
    packages: ""
