# registry: registry.example.com/team    # or set IMGKEY_REGISTRY

images:
  torchtitan-ubuntu-20.04-clang12:
    context: .ci/docker
    args:
      BASE_IMAGE: nvidia/cuda:12.1.0-cudnn8-runtime-ubuntu20.04
      MICROMAMBA_IMAGE: mambaorg/micromamba:2.3.2
      COMPILER: clang # or gcc
      COMPILER_VERSION: 12
      PYTHON_VERSION: 3.11
    # These stay at the root, and the build sees them as part of its context.
    include: [requirements.txt, dev-requirements.txt]
