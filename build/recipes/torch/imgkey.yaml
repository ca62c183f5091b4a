# PyTorch from source. .ci/docker/README.md describes the images.
# registry: registry.example.com/team    # or set IMGKEY_REGISTRY

# The nightly's images get their caches and deltas as main's do.
main-branches: [main, nightly]

sources:
  # The releases are an example from August 2023. To move them, give their channel the nightly's settings and editions.
  release_torch: {git: https://github.com/pytorch/pytorch, ref: 2.0.1}
  release_vision: {git: https://github.com/pytorch/vision, ref: 0.15.2}
  release_audio: {git: https://github.com/pytorch/audio, ref: 2.0.2}
  release_triton:
    git: https://github.com/triton-lang/triton
    # For a Triton of your own choice, put a `ref` in place of `ref-from`.
    ref-from:
      source: release_torch
      files: &triton-pins [.ci/docker/ci_commit_pins/triton.txt, .github/ci_commit_pins/triton.txt]

  nightly_torch: {git: https://github.com/pytorch/pytorch, ref: main}
  nightly_vision: {git: https://github.com/pytorch/vision, ref: main}
  nightly_audio: {git: https://github.com/pytorch/audio, ref: main}
  nightly_triton:
    git: https://github.com/triton-lang/triton
    ref-from: {source: nightly_torch, files: *triton-pins}

  release_deepspeed: {git: https://github.com/deepspeedai/DeepSpeed, ref: 0.10.1}
  nightly_deepspeed: {git: https://github.com/deepspeedai/DeepSpeed, ref: 0.19.5}
  flash_2_8_3: {git: https://github.com/Dao-AILab/flash-attention, ref: 2.8.3}
  flash_2_0_2: {git: https://github.com/Dao-AILab/flash-attention, ref: 2.0.2}
  flash_1_0_9: {git: https://github.com/Dao-AILab/flash-attention, ref: 1.0.9}

# A product of these keeps the cells that agree on the `channel` and the `edition`.
matrices:
  editions: .ci/docker/editions.yaml
  channels:
    include:
      - channel: release
        # torch 2.0's compiler refuses Python 3.11. It predates NumPy 2, and imports what setuptools 70 removed.
        python: 3.10
        pins: numpy<2 setuptools<70
        gcc: 11
        cxx: 17
        archs: 7.0 7.5 8.0 8.6 8.9 9.0+PTX
        system: ubuntu:20.04
      - channel: nightly
        python: 3.12
        pins: ""
        gcc: 13
        cxx: 20
        archs: 8.0 8.6 8.9 9.0 10.0 12.0+PTX
        system: ubuntu:24.04
  gpu: {edition: [base, nccl]}
  # Each version needs its source above.
  flash:
    include:
      - {channel: release, flash: 2.0.2}
      - {channel: release, flash: 1.0.9}
      - {channel: nightly, flash: 2.8.3}

# An arg is in the key of an image only if that image's stages declare it.
x-args: &args
  DEVEL_IMAGE: "{{.Matrix.devel}}"
  BUILD_PACKAGES: '{{index .Matrix "build-packages"}}'
  RUNTIME_IMAGE: "{{.Matrix.runtime}}"
  RUNTIME_PACKAGES: "{{.Matrix.packages}}"
  EDITION: "{{.Matrix.edition}}"
  USE_CUDA: "{{if .Matrix.cuda}}1{{else}}0{{end}}"
  TORCH_CUDA_ARCH_LIST: "{{if .Matrix.cuda}}{{.Matrix.archs}}{{end}}"
  # More settings for torch's own build, such as USE_MKLDNN=0 CFLAGS='-O1 -g'.
  TORCH_BUILD_ENV: ""
  CXX_STANDARD: "{{.Matrix.cxx}}"
  # The oldest CPUs that DeepSpeed's ops must run on. x86-64-v3 has AVX2.
  CPU_LEVEL: x86-64-v3
  <<: &tools
    MICROMAMBA_IMAGE: mambaorg/micromamba:2.3.2
    GCC_VERSION: "{{.Matrix.gcc}}"
    PYTHON_VERSION: "{{.Matrix.python}}"
    CONDA_PINS: "{{.Matrix.pins}}"

x-wheel: &wheel
  matrix: [channels, editions]
  variant: "{{.Matrix.channel}}-{{.Matrix.cell}}"
  args: *args
  <<: &compiled
    # ccache's folder and the toolchain go to the registry, so any runner compiles only what has changed.
    build-cache: all
    cache-mount-size: 20GiB
    # An optional number of jobs. Secrets are not in the key.
    secrets: ["id=max-jobs,env=MAX_JOBS"]

images:
  # Each wheel is an image of its own, so a commit in one project compiles only what depends on it.
  torch-wheel:
    <<: *wheel
    target: torch-wheel
    args: {<<: *args, PYTORCH_BUILD_VERSION: '{{(index .Sources (print .Matrix.channel "_torch")).Version}}'}
    contexts: {source: "source:{{.Matrix.channel}}_torch"}

  triton-wheel:
    <<: *compiled
    target: triton-wheel
    matrix: channels
    variant: "{{.Matrix.channel}}"
    # Triton brings its own CUDA tools, so one wheel serves every edition. It is built on their oldest system.
    args: {<<: *tools, DEVEL_IMAGE: "{{.Matrix.system}}"}
    contexts: {source: "source:{{.Matrix.channel}}_triton"}


  vision-wheel:
    <<: *wheel
    target: vision-wheel
    args: {<<: *args, BUILD_VERSION: '{{(index .Sources (print .Matrix.channel "_vision")).Version}}'}
    contexts:
      source: "source:{{.Matrix.channel}}_vision"
      torch: &torch-wheel "image:torch-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}"

  audio-wheel:
    <<: *wheel
    target: audio-wheel
    args: {<<: *args, BUILD_VERSION: '{{(index .Sources (print .Matrix.channel "_audio")).Version}}'}
    contexts: {source: "source:{{.Matrix.channel}}_audio", torch: *torch-wheel}

  deepspeed-wheel:
    <<: *wheel
    target: deepspeed-wheel
    matrix: [channels, editions, gpu]
    contexts: {source: "source:{{.Matrix.channel}}_deepspeed", torch: *torch-wheel}

  flash-wheel:
    <<: *wheel
    target: flash-wheel
    matrix: [channels, editions, gpu, flash]
    variant: "{{.Matrix.channel}}-{{.Matrix.cell}}-flash{{.Matrix.flash}}"
    contexts: {source: 'source:flash_{{replace "." "_" .Matrix.flash}}', torch: *torch-wheel}

  torch: &torch
    target: torch-image
    matrix: [{channel: release}, channels, editions]
    variant: "{{.Matrix.cell}}"
    args: *args
    contexts:
      torch: *torch-wheel
      triton: "{{if .Matrix.cuda}}image:triton-wheel:{{.Matrix.channel}}{{else}}.ci/docker/no-wheels{{end}}"
      vision: "image:vision-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}"
      audio: "image:audio-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}"
    # [BRANCH-]COMMIT-EDITION-HOUR[-cudaV][-ncclV]-torchV-visionV-audioV[-flashV]
    tags: &tags
      - >-
        {{if not (eq .Branch "main" "nightly")}}{{.Branch}}-{{end -}}
        {{.Commit}}-{{.Matrix.edition}}-{{.Hour}}
        {{- with .Matrix.cuda}}-cuda{{.}}{{end}}
        {{- with .Matrix.nccl}}-nccl{{.}}{{end -}}
        -torch{{(index .Sources (print .Matrix.channel "_torch")).Release -}}
        -vision{{(index .Sources (print .Matrix.channel "_vision")).Release -}}
        -audio{{(index .Sources (print .Matrix.channel "_audio")).Release}}
        {{- with index .Matrix "flash"}}-flash{{.}}{{end}}

  nightly-torch:
    <<: *torch
    matrix: [{channel: nightly}, channels, editions]
    layers: delta
    build-cache: steps

  torch-extras: &extras
    target: extras-image
    matrix: [{channel: release}, editions, gpu, flash]
    variant: "{{.Matrix.cell}}-flash{{.Matrix.flash}}"
    contexts: &extras-contexts
      base: "image:torch:{{.Matrix.cell}}"
      deepspeed: "image:deepspeed-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}"
      flash: "image:flash-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}-flash{{.Matrix.flash}}"
    tags: *tags

  nightly-torch-extras:
    <<: *extras
    matrix: [{channel: nightly}, editions, gpu, flash]
    contexts:
      <<: *extras-contexts
      base: "image:nightly-torch:{{.Matrix.cell}}"

# Keeps every release, and the last 14 nights: the branch `nightly` has one commit a night.
prune:
  keep-tags: ["torch:*", "torch-extras:*"]
  keep-refs: [main, nightly]
  keep-commits: 14
  older-than: 14d
