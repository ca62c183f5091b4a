name: ci-image

on:
  push:
    branches: [main, "release/*"]
    paths: &inputs
      - .ci/docker/**
      - .github/workflows/ci-image.yml
      - imgkey.yaml
      - imgkey.lock
      - requirements.txt
      - dev-requirements.txt
  pull_request:
    paths: *inputs
  # No key covers what apt, conda and pip download, so the image is built afresh once a week.
  schedule:
    - cron: 0 3 * * 1
  workflow_dispatch:

permissions: {contents: read, packages: write}

jobs:
  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: imgkey/imgkey/setup@main
      # To publish elsewhere, change the login and the variable here. Registry names are in lower case.
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          echo "IMGKEY_REGISTRY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      # A fork's token cannot push.
      - env:
          FLAG: ${{ github.event_name == 'schedule' && '--max-age=6d' || github.event.pull_request.head.repo.fork && '--no-push' || '' }}
        run: imgkey resolve ${FLAG:+"$FLAG"}
