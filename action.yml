name: imgkey
description: Find the container image that belongs to this checkout, and build it only if there is none.

inputs:
  docker-image-name:
    description: The image, as NAME or NAME:PREFIX. A whole reference in the registry is used as it is.
    required: true
  docker-build-dir:
    description: The folder in which the build script runs.
    default: .ci/docker
  docker-build-script:
    description: The build script, relative to docker-build-dir.
    default: ./build.sh
  docker-build-timeout-minutes:
    description: The time limit of a build. By default each of a script's three attempts has 90, and a Dockerfile has none.
    required: false
  docker-registry:
    description: The registry. Images go to REGISTRY/REPO/NAME. Without it, that of imgkey.yaml is used.
    required: false
  use-custom-docker-registry:
    description: With false, the name passes through unchanged.
    default: "true"
  repo-name:
    description: REPO in the reference. The default is this repository's name.
    required: false
  working-directory:
    description: Where the repository is checked out.
    default: .
  custom-tag-prefix:
    description: The same as NAME:PREFIX.
    required: false
  always-rebuild:
    description: Build even on a hit. Any value but false counts.
    required: false
  push:
    description: With true, publish what is built. Without it nothing is written to the registry.
    required: false
  force-push:
    description: With true, a rebuilt image replaces the published one.
    default: "false"
  ci-docker-hash:
    description: Fail unless this is the tree hash of docker-build-dir.
    required: false
  key-mode:
    description: content, the default, or git-tree, which misses a change to a file outside docker-build-dir.
    required: false
  inputs:
    description: Files and folders that the build script reads and imgkey cannot see it read, between spaces.
    required: false
  tree-tag:
    description: With true, also set the tree-hash tag, for jobs that still look for it. It is on where there is no config.
    required: false
  pull:
    description: With true, bring the image into this runner's engine. With lazy, fetch its files as containers read them.
    default: "false"
  pin:
    description: With true, docker-image is REF@DIGEST.
    default: "false"
  wait-minutes:
    description: How long a job that does not push waits for a builder that has not begun.
    default: "10"
  create-repository:
    description: With true, create a missing repository on ECR.
    default: "false"
  bake:
    description: Bake files to take the images from, between spaces.
    required: false
  compose:
    description: Compose files to take the images from, between spaces.
    required: false
  read-from:
    description: Other registries to look in before a build, between spaces. They are never written to.
    required: false
  max-age:
    description: Build again if the image is older than this, such as 7d, and show what changed in the summary.
    required: false
  build-cache:
    description: What a miss reuses from earlier builds. It takes steps, all or off, in place of the config's setting.
    required: false
  only-platform:
    description: Build and publish this platform of the image alone. The last one to arrive joins them all.
    required: false
  container:
    description: With true, start a container in which later steps run, if their shell is `imgkey step {0}`.
    default: "false"
  run:
    description: A shell script to run in the image, with the checkout at /workspace.
    required: false
  run-flags:
    description: Flags for `docker run`, between spaces, such as --gpus=all --env=CI.
    required: false
  lazy:
    description: With true, `run` and `container` start at once and fetch files as they are read.
    default: "true"
  sudo:
    description: >-
      With true, a runner that is not root starts the process that serves a lazy image through sudo. It is on for
      `pull: lazy` and for `container`.
    required: false
  as-me:
    description: With true, `run` and `container` run as the runner's user, so that new files belong to it.
    default: "false"
  imgkey-url:
    description: Where to download the binary. Without it, one on PATH is used, or else it is built with Go.
    required: false
  imgkey-sha256:
    description: The SHA-256 of the binary at imgkey-url.
    required: false

outputs:
  docker-image:
    description: The image's reference. After a lazy pull it is a name that only this runner has.
    value: ${{ steps.resolve.outputs.docker-image }}
  published-image:
    description: Its reference in the registry.
    value: ${{ steps.resolve.outputs.published-image }}
  key:
    description: Its content key.
    value: ${{ steps.resolve.outputs.key }}
  digest:
    description: The digest of its manifest.
    value: ${{ steps.resolve.outputs.digest }}
  status:
    description: hit, built, or skipped for a name that passed through.
    value: ${{ steps.resolve.outputs.status }}

runs:
  using: composite
  steps:
    - shell: bash
      env:
        IMGKEY_URL: ${{ inputs.imgkey-url }}
        IMGKEY_SHA256: ${{ inputs.imgkey-sha256 }}
      run: '"$GITHUB_ACTION_PATH/setup/find-imgkey"'

    - id: resolve
      shell: bash
      env:
        INPUT_DOCKER_IMAGE_NAME: ${{ inputs.docker-image-name }}
        INPUT_DOCKER_BUILD_DIR: ${{ inputs.docker-build-dir }}
        INPUT_DOCKER_BUILD_SCRIPT: ${{ inputs.docker-build-script }}
        INPUT_DOCKER_BUILD_TIMEOUT_MINUTES: ${{ inputs.docker-build-timeout-minutes }}
        INPUT_DOCKER_REGISTRY: ${{ inputs.docker-registry }}
        INPUT_USE_CUSTOM_DOCKER_REGISTRY: ${{ inputs.use-custom-docker-registry }}
        INPUT_REPO_NAME: ${{ inputs.repo-name || github.event.repository.name }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_CUSTOM_TAG_PREFIX: ${{ inputs.custom-tag-prefix }}
        INPUT_ALWAYS_REBUILD: ${{ inputs.always-rebuild }}
        INPUT_PUSH: ${{ inputs.push }}
        INPUT_FORCE_PUSH: ${{ inputs.force-push }}
        INPUT_CI_DOCKER_HASH: ${{ inputs.ci-docker-hash }}
        INPUT_KEY_MODE: ${{ inputs.key-mode }}
        INPUT_INPUTS: ${{ inputs.inputs }}
        INPUT_TREE_TAG: ${{ inputs.tree-tag }}
        INPUT_PULL: ${{ inputs.pull }}
        INPUT_PIN: ${{ inputs.pin }}
        INPUT_WAIT_MINUTES: ${{ inputs.wait-minutes }}
        INPUT_CREATE_REPOSITORY: ${{ inputs.create-repository }}
        INPUT_READ_FROM: ${{ inputs.read-from }}
        INPUT_MAX_AGE: ${{ inputs.max-age }}
        INPUT_BUILD_CACHE: ${{ inputs.build-cache }}
        INPUT_BAKE: ${{ inputs.bake }}
        INPUT_COMPOSE: ${{ inputs.compose }}
        INPUT_ONLY_PLATFORM: ${{ inputs.only-platform }}
        INPUT_CONTAINER: ${{ inputs.container }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_RUN_FLAGS: ${{ inputs.run-flags }}
        INPUT_LAZY: ${{ inputs.lazy }}
        INPUT_SUDO: ${{ inputs.sudo }}
        INPUT_AS_ME: ${{ inputs.as-me }}
      run: |
        [ -n "$INPUT_RUN" ] || exec imgkey action
        imgkey action
        exec imgkey action --job
