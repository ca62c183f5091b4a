name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 4 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 240 || 45 }}
    # The test bed is Debian 12's, and starts Docker engines of its own. They cannot keep images on an overlay.
    container:
      image: golang:1.26-bookworm
      options: --privileged --volume /tmp
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # The tests build the earlier releases.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: make test
      - if: github.event_name == 'schedule'
        run: make interop
