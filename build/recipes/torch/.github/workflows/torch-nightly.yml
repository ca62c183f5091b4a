name: torch-nightly

on:
  schedule:
    - cron: 0 5 * * *
  workflow_dispatch:

concurrency: torch-nightly

jobs:
  lock:
    if: github.ref_name == 'main'
    runs-on: ubuntu-latest
    permissions: {contents: write, packages: read}
    outputs:
      night: ${{ steps.commit.outputs.night }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/imgkey
      - id: commit
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          night=$(.ci/commit-night)
          echo "night=$night" >>"$GITHUB_OUTPUT"

  images:
    needs: lock
    uses: ./.github/workflows/torch-images.yml
    permissions: {contents: read, packages: write}
    with:
      images: nightly-torch nightly-torch-extras
      commit: ${{ needs.lock.outputs.night }}
