name: Set up imgkey
description: Put imgkey on PATH, for steps that run it themselves.

inputs:
  imgkey-url:
    description: Where to download the binary. Without it, one on PATH is used, or else it is built with Go.
    required: false
  imgkey-sha256:
    description: The SHA-256 of the binary at imgkey-url.
    required: false

runs:
  using: composite
  steps:
    - shell: bash
      env:
        IMGKEY_URL: ${{ inputs.imgkey-url }}
        IMGKEY_SHA256: ${{ inputs.imgkey-sha256 }}
      run: '"$GITHUB_ACTION_PATH/find-imgkey"'
