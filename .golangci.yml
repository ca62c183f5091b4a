version: "2"

linters:
  default: standard
  enable:
    [bodyclose, depguard, errorlint, forbidigo, gocritic, lll, misspell, nilerr, noctx, nolintlint, revive, thelper, unconvert, unparam]
  settings:
    lll:
      line-length: 120
      tab-width: 1
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^registry\.Client\.(Tag|Delete)$
          pkg: ^github\.com/imgkey/imgkey/cache/registry$
          msg: only package published writes or deletes a tag
    # What each package must not know: see docs/how-it-works/architecture.md.
    depguard:
      rules:
        dockerctx:
          files: ["**/dockerctx/**", "!$test"]
          deny:
            - &hashing {pkg: github.com/imgkey/imgkey/hashing}
            - &cache {pkg: github.com/imgkey/imgkey/cache}
            - &build {pkg: github.com/imgkey/imgkey/build}
            - &resolve {pkg: github.com/imgkey/imgkey/resolve}
        hashing:
          files: ["**/hashing/**", "!$test"]
          deny: [*cache, *build, *resolve]
        cache:
          files: ["${base-path}/cache/**", "!$test"]
          deny: [*build, *resolve]
        build:
          files: ["${base-path}/build/*.go", "!$test"]
          deny: [*hashing, *cache, *resolve]
        values:
          files: ["**/flow/target/**", "**/flow/artifact/**", "!$test"]
          deny:
            - &flow {pkg: github.com/imgkey/imgkey/resolve/internal/flow$}
            - &gate {pkg: github.com/imgkey/imgkey/resolve/internal/flow/gate}
            - &maker {pkg: github.com/imgkey/imgkey/resolve/internal/maker$}
            - &place {pkg: github.com/imgkey/imgkey/resolve/internal/place$}
            - &publish {pkg: github.com/imgkey/imgkey/resolve/internal/place/publish$}
            - &published {pkg: github.com/imgkey/imgkey/resolve/internal/place/published}
            - &project {pkg: github.com/imgkey/imgkey/resolve/internal/project}
            - &prune {pkg: github.com/imgkey/imgkey/resolve/internal/prune}
            - &registry {pkg: github.com/imgkey/imgkey/cache/registry}
            - &index {pkg: github.com/imgkey/imgkey/cache/index}
        project:
          files: ["**/resolve/internal/project/**", "!$test", "!**/scaffold/**"]
          deny:
            - *flow
            - *gate
            - *maker
            - *place
            - *publish
            - *published
            - *prune
            - *registry
            - *index
            - &engine {pkg: github.com/imgkey/imgkey/cache/engine}
        flow:
          files: ["**/resolve/internal/flow/*.go", "!$test"]
          deny: [*gate, *maker, *place, *publish, *published, *project, *prune, *registry, *index, *engine]
        maker:
          files: ["**/resolve/internal/maker/**", "**/flow/gate/**", "!$test"]
          deny: [*place, *publish, {pkg: github.com/imgkey/imgkey/resolve/internal/project$}, *prune, *index]
        published:
          files: ["**/place/published/**", "!$test"]
          deny: [*flow, *gate, *maker, *place, *publish, *project, *prune, *index, *engine]
        publish:
          files: ["**/place/publish/**", "!$test"]
          deny: [*gate, *maker, *place, *project, *prune, *index]
        place:
          files: ["**/resolve/internal/place/*.go", "!$test"]
          deny: [*gate, *maker, *project, *prune, {pkg: github.com/imgkey/imgkey/internal/git}]
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: ^(resolve/internal/place/published/|cache/lease/|cache/registry/)|_test\.go$
      - linters: [lll]
        path: _test\.go$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/imgkey/imgkey]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
