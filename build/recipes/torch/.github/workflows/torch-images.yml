# Builds the releases on a push, and the nightlies when torch-nightly calls it.
name: torch-images

on:
  push:
    branches: [main]
    paths: [imgkey.yaml, imgkey.lock, .ci/docker/**]
  workflow_dispatch:
  workflow_call:
    inputs:
      images: {type: string, required: true}
      commit: {type: string, required: true}

permissions: {contents: read, packages: write}

env:
  IMAGES: ${{ inputs.images || 'torch torch-extras' }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      any-0: ${{ steps.plan.outputs.any-0 }}
      any-1: ${{ steps.plan.outputs.any-1 }}
      any-2: ${{ steps.plan.outputs.any-2 }}
      any-3: ${{ steps.plan.outputs.any-3 }}
      matrix-0: ${{ steps.plan.outputs.matrix-0 }}
      matrix-1: ${{ steps.plan.outputs.matrix-1 }}
      matrix-2: ${{ steps.plan.outputs.matrix-2 }}
      matrix-3: ${{ steps.plan.outputs.matrix-3 }}
    steps:
      - &checkout
        uses: actions/checkout@v4
        with:
          ref: ${{ inputs.commit || github.sha }}
      - uses: ./.github/actions/imgkey
      - id: plan
        run: xargs imgkey plan <<<"$IMAGES"

  # One job a miss, parents first: torch and Triton, the other wheels, the torch images, the extras.
  # A depth starts even if the one before was skipped or a cell of it failed.
  depth-0:
    needs: plan
    if: needs.plan.outputs.any-0 == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-0) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: &build
      - *checkout
      - uses: ./.github/actions/imgkey
      - env:
          IMAGE: ${{ matrix.image }}
        run: imgkey resolve "$IMAGE"

  depth-1:
    needs: [plan, depth-0]
    if: ${{ !cancelled() && needs.plan.outputs.any-1 == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-1) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: *build

  depth-2:
    needs: [plan, depth-1]
    if: ${{ !cancelled() && needs.plan.outputs.any-2 == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-2) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: *build

  depth-3:
    needs: [plan, depth-2]
    if: ${{ !cancelled() && needs.plan.outputs.any-3 == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix-3) }}
    name: ${{ matrix.image }}
    runs-on: ${{ vars.BUILD_RUNNER || 'self-hosted' }}
    steps: *build

  # Gives the hits this run's tags too. It fails if a cell is still missing.
  tag:
    needs: [plan, depth-3]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - *checkout
      - uses: ./.github/actions/imgkey
      - run: xargs imgkey resolve --no-build <<<"$IMAGES"
