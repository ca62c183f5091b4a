# PyTorch from source. .ci/docker/README.md describes the images.
# registry: registry.example.com/team    # or set IMGKEY_REGISTRY

sources:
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

  deepspeed: {git: https://github.com/deepspeedai/DeepSpeed, ref: 0.10.1}
  flash_2_0_2: {git: https://github.com/Dao-AILab/flash-attention, ref: 2.0.2}
  flash_1_0_9: {git: https://github.com/Dao-AILab/flash-attention, ref: 1.0.9}

matrices:
  editions: .ci/docker/editions.yaml
  channels:
    channel:
      # torch 2.0 predates NumPy 2, and imports what setuptools 70 removed.
      - &release {name: release, pins: numpy<2 setuptools<70, torch: release_torch, vision: release_vision, audio: release_audio, triton: release_triton}
      - &nightly {name: nightly, pins: "", torch: nightly_torch, vision: nightly_vision, audio: nightly_audio, triton: nightly_triton}
  release: {channel: [*release]}
  nightly: {channel: [*nightly]}
  # Each version needs its source above.
  flash: {flash: [2.0.2, 1.0.9]}

# An arg is in the key of an image only if that image's stages declare it.
x-args: &args
  DEVEL_IMAGE: "{{.Matrix.devel}}"
  RUNTIME_IMAGE: "{{.Matrix.runtime}}"
  RUNTIME_PACKAGES: "{{.Matrix.packages}}"
  EDITION: "{{.Matrix.edition}}"
  TORCH_CUDA_ARCH_LIST: 7.0 7.5 8.0 8.6 8.9 9.0+PTX
  <<: &tools
    MICROMAMBA_IMAGE: mambaorg/micromamba:2.3.2
    GCC_VERSION: 11
    PYTHON_VERSION: 3.11
    CONDA_PINS: "{{.Matrix.channel.pins}}"

x-wheel: &wheel
  matrix: [channels, editions]
  variant: "{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
  args: *args
  # Optional: a ccache server, for builders that do not last. Secrets are not in the key.
  secrets: &secrets ["id=ccache-remote,env=CCACHE_REMOTE_STORAGE"]

images:
  # Each wheel is an image of its own, so a commit in one project compiles only what depends on it.
  torch-wheel:
    <<: *wheel
    target: torch-wheel
    args: {<<: *args, PYTORCH_BUILD_VERSION: "{{(index .Sources .Matrix.channel.torch).Version}}"}
    contexts: {source: "source:{{.Matrix.channel.torch}}"}

  triton-wheel:
    target: triton-wheel
    matrix: channels
    variant: "{{.Matrix.channel.name}}"
    # Triton brings its own CUDA tools, so one wheel serves every edition. Build it on their oldest system.
    args: {<<: *tools, DEVEL_IMAGE: "ubuntu:20.04"}
    contexts: {source: "source:{{.Matrix.channel.triton}}"}
    secrets: *secrets

  vision-wheel:
    <<: *wheel
    target: vision-wheel
    args: {<<: *args, BUILD_VERSION: "{{(index .Sources .Matrix.channel.vision).Version}}"}
    contexts:
      source: "source:{{.Matrix.channel.vision}}"
      torch: &torch-wheel "image:torch-wheel:{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"

  audio-wheel:
    <<: *wheel
    target: audio-wheel
    args: {<<: *args, BUILD_VERSION: "{{(index .Sources .Matrix.channel.audio).Version}}"}
    contexts: {source: "source:{{.Matrix.channel.audio}}", torch: *torch-wheel}

  deepspeed-wheel:
    <<: *wheel
    target: deepspeed-wheel
    contexts: {source: "source:deepspeed", torch: *torch-wheel}

  flash-wheel:
    <<: *wheel
    target: flash-wheel
    matrix: [channels, editions, flash]
    variant: "{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}-flash{{.Matrix.flash}}"
    contexts: {source: 'source:flash_{{replace "." "_" .Matrix.flash}}', torch: *torch-wheel}

  torch: &torch
    target: torch-image
    matrix: [release, editions]
    variant: "{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
    args: *args
    contexts:
      torch: *torch-wheel
      triton: "image:triton-wheel:{{.Matrix.channel.name}}"
      vision: "image:vision-wheel:{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
      audio: "image:audio-wheel:{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
    # [BRANCH-]COMMIT-EDITION-HOUR-cudaV[-ncclV]-torchV-visionV-audioV[-flashV]
    tags: &tags
      - >-
        {{if not (eq .Branch "main" "nightly")}}{{.Branch}}-{{end -}}
        {{.Commit}}-{{.Matrix.edition}}-{{.Hour}}-cuda{{.Matrix.cuda}}
        {{- with .Matrix.nccl}}-nccl{{.}}{{end -}}
        -torch{{(index .Sources .Matrix.channel.torch).Release -}}
        -vision{{(index .Sources .Matrix.channel.vision).Release -}}
        -audio{{(index .Sources .Matrix.channel.audio).Release}}
        {{- with index .Matrix "flash"}}-flash{{.}}{{end}}

  nightly-torch:
    <<: *torch
    matrix: [nightly, editions]
    layers: delta

  torch-extras: &extras
    target: extras-image
    matrix: [release, editions, flash]
    variant: "{{.Matrix.edition}}-cuda{{.Matrix.cuda}}-flash{{.Matrix.flash}}"
    contexts: &extras-contexts
      base: "image:torch:{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
      deepspeed: "image:deepspeed-wheel:{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"
      flash: "image:flash-wheel:{{.Matrix.channel.name}}-{{.Matrix.edition}}-cuda{{.Matrix.cuda}}-flash{{.Matrix.flash}}"
    tags: *tags

  nightly-torch-extras:
    <<: *extras
    matrix: [nightly, editions, flash]
    contexts:
      <<: *extras-contexts
      base: "image:nightly-torch:{{.Matrix.edition}}-cuda{{.Matrix.cuda}}"

# Keeps every release, and the last 14 nights: the branch `nightly` has one commit a night.
prune:
  keep-tags: ["torch:*", "torch-extras:*"]
  keep-refs: [main, nightly]
  keep-commits: 14
  older-than: 14d
