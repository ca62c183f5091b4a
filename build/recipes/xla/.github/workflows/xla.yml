name: xla

on:
  push:
    branches: [main, master]
  pull_request:
  workflow_dispatch:

permissions: {contents: read, packages: write}

env:
  # A fork's token cannot push, so its test jobs build what is missing and keep it to themselves.
  MAY_PUSH: ${{ !github.event.pull_request.head.repo.fork }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      any-0: ${{ steps.plan.outputs.any-0 }}
      any-1: ${{ steps.plan.outputs.any-1 }}
      any-2: ${{ steps.plan.outputs.any-2 }}
      matrix-0: ${{ steps.plan.outputs.matrix-0 }}
      matrix-1: ${{ steps.plan.outputs.matrix-1 }}
      matrix-2: ${{ steps.plan.outputs.matrix-2 }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/imgkey
      - id: plan
        if: env.MAY_PUSH == 'true'
        run: imgkey plan

  # One job a miss, parents first: the wheels that need no other, those that need torch, the test images.
  depth-0:
    needs: plan
    if: needs.plan.outputs.any-0 == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-0) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: &build
      - uses: actions/checkout@v4
      - uses: ./.github/actions/imgkey
      - env:
          IMAGE: ${{ matrix.image }}
          BAZEL_REMOTE_CACHE: ${{ vars.BAZEL_REMOTE_CACHE }}
          GCLOUD_SERVICE_KEY: ${{ secrets.GCLOUD_SERVICE_KEY }}
        run: imgkey resolve "$IMAGE"

  depth-1:
    needs: [plan, depth-0]
    if: ${{ !cancelled() && !failure() && needs.plan.outputs.any-1 == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-1) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: *build

  depth-2:
    needs: [plan, depth-1]
    if: ${{ !cancelled() && !failure() && needs.plan.outputs.any-2 == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-2) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: *build

  test:
    needs: depth-2
    if: ${{ !cancelled() && !failure() }}
    strategy:
      fail-fast: false
      matrix:
        # `torch` says which torch a suite needs.
        include:
          - {suite: operations, torch: cpu, run: python test/test_operations.py -v}
          - {suite: operations, torch: cuda, run: python test/test_operations.py -v}
          - {suite: dynamo, torch: cuda, run: python test/dynamo/test_dynamo.py -v}
          - {suite: triton, torch: cuda, run: "pip install 'jax[cuda12]' && python test/test_triton.py"}
    name: ${{ matrix.suite }} with ${{ matrix.torch }} torch
    runs-on: ${{ vars.GPU_RUNNER || 'self-hosted' }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/imgkey
      - env:
          IMAGE: xla-test:${{ matrix.torch }}-torch
          RUN: ${{ matrix.run }}
        run: |
          imgkey resolve --no-push "$IMAGE"
          imgkey run "$IMAGE" --gpus all --shm-size 16g --env PJRT_DEVICE=CUDA -- bash -c "$RUN"

  # Needs no engine: the files come straight from the registry.
  wheels:
    needs: depth-1
    if: ${{ !cancelled() && !failure() && github.event_name == 'push' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/imgkey
      - run: |
          for wheel in torch-cuda torch-xla cuda-plugin vision; do imgkey export "$wheel-wheel" -o "wheels/$wheel"; done
      - uses: actions/upload-artifact@v4
        with: {name: wheels, path: wheels}
