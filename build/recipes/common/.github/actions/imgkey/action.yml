name: Set up imgkey
description: Installs imgkey and logs in to this repository's GitHub container registry.

runs:
  using: composite
  steps:
    - uses: imgkey/imgkey/setup@main
    # To publish elsewhere, change the login and the variable here. Registry names are in lower case.
    - shell: bash
      env:
        TOKEN: ${{ github.token }}
      run: |
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        echo "IMGKEY_REGISTRY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
