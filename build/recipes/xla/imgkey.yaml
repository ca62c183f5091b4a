# The wheels and test images of this PyTorch/XLA checkout. .ci/docker/README.md describes them.
# registry: registry.example.com/team    # or set IMGKEY_REGISTRY

sources:
  torch:
    git: https://github.com/pytorch/pytorch
    # There is no fallback: XLA does not build with torch's main. Its tags have one of these files.
    ref-from: {files: [.torch_pin, .torch_commit]}
  vision:
    git: https://github.com/pytorch/vision
    ref-from: {source: torch, files: [.github/ci_commit_pins/vision.txt]}
  triton:
    git: https://github.com/triton-lang/triton
    ref-from: {source: torch, files: [.ci/docker/ci_commit_pins/triton.txt, .github/ci_commit_pins/triton.txt]}

# An arg is in the key of an image only if that image's stages declare it.
x-args: &args
  DEVEL_IMAGE: ubuntu:22.04
  MICROMAMBA_IMAGE: mambaorg/micromamba:2.3.2
  GCC_VERSION: 11
  PYTHON_VERSION: 3.11
  BAZEL_VERSION: '{{file ".bazelversion"}}'
  PYTORCH_BUILD_VERSION: "{{.Sources.torch.Version}}"

x-cuda-args: &cuda-args
  <<: *args
  DEVEL_IMAGE: nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04
  # XLA and Triton compile kernels as they run, so the tests need CUDA's tools too.
  TEST_IMAGE: nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04
  CUDA_ARCHS: 7.0 7.5 8.0 9.0

x-image: &image
  context: .
  dockerfile: .ci/docker/Dockerfile
  args: *args
  # The folders of ccache and Bazel go to the registry, so any runner compiles only what has changed.
  build-cache: all
  cache-mount-size: 20GiB
  # All optional. As secrets they are not in the key, so a fork without them finds the same images.
  secrets:
    - id=max-jobs,env=MAX_JOBS
    - id=remote-cache,env=BAZEL_REMOTE_CACHE
    - id=gcloud-key,env=GCLOUD_SERVICE_KEY

images:
  torch-cuda-wheel:
    <<: *image
    target: torch-cuda-wheel
    args: *cuda-args
    contexts: {source: "source:torch"}

  torch-cpu-wheel:
    <<: *image
    target: torch-cpu-wheel
    contexts: {source: "source:torch"}

  torch-xla-wheel:
    <<: *image
    target: torch-xla-wheel
    contexts: {source: "source:torch", torch: "image:torch-cpu-wheel"}

  # Empty in a checkout that has no plugins/cuda.
  cuda-plugin-wheel:
    <<: *image
    target: cuda-plugin-wheel
    args: *cuda-args

  vision-wheel:
    <<: *image
    target: vision-wheel
    args: {<<: *args, BUILD_VERSION: "{{.Sources.vision.Version}}"}
    contexts: {source: "source:vision", torch: "image:torch-cpu-wheel"}

  triton-wheel:
    <<: *image
    target: triton-wheel
    contexts: {source: "source:triton"}

  xla-test:
    <<: *image
    matrix: {torch: [cpu, cuda]}
    variant: "{{.Matrix.torch}}-torch"
    target: "test-{{.Matrix.torch}}-torch"
    args: *cuda-args
    contexts:
      torch: "image:torch-{{.Matrix.torch}}-wheel"
      torch-xla: "image:torch-xla-wheel"
      plugin: "image:cuda-plugin-wheel"
      vision: "image:vision-wheel"
      triton: "image:triton-wheel"
