version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, thelper, unconvert, unparam]
  settings:
    # Data flows down docs/how-it-works/architecture.md's table, and imports point up it.
    depguard:
      rules:
        dockerctx:
          files: ["**/dockerctx/**", "!$test"]
          deny: [&hashing {pkg: github.com/imgkey/imgkey/hashing}, &cache {pkg: github.com/imgkey/imgkey/cache}, &build {pkg: github.com/imgkey/imgkey/build}, &resolve {pkg: github.com/imgkey/imgkey/resolve}]
        hashing:
          files: ["**/hashing/**", "!$test"]
          deny: [*cache, *build, *resolve]
        cache:
          files: ["${base-path}/cache/**", "!$test"]
          deny: [*build, *resolve]
        build:
          files: ["${base-path}/build/*.go", "!$test"]
          deny: [*hashing, *cache, *resolve]
        # Inside resolve, each room may import only those before it: see docs/how-it-works/architecture.md.
        values:
          files: ["**/resolve/internal/flow/target/**", "**/resolve/internal/flow/artifact/**", "!$test"]
          deny:
            - &flow {pkg: github.com/imgkey/imgkey/resolve/internal/flow}
            - &gate {pkg: github.com/imgkey/imgkey/resolve/internal/flow/gate}
            - &maker {pkg: github.com/imgkey/imgkey/resolve/internal/maker}
            - &publish {pkg: github.com/imgkey/imgkey/resolve/internal/place/publish}
            - &place {pkg: github.com/imgkey/imgkey/resolve/internal/place}
            - &project {pkg: github.com/imgkey/imgkey/resolve/internal/project}
            - &config {pkg: github.com/imgkey/imgkey/resolve/internal/project/config}
            - &prune {pkg: github.com/imgkey/imgkey/resolve/internal/prune}
            - &registry {pkg: github.com/imgkey/imgkey/cache/registry}
            - &index {pkg: github.com/imgkey/imgkey/cache/index}
        project:
          files: ["**/resolve/internal/project/**", "**/resolve/internal/project/config/**", "!$test"]
          deny: [*flow, *gate, *maker, *publish, *place, *prune, *registry, *index, &engine {pkg: github.com/imgkey/imgkey/cache/engine}]
        flow:
          files: ["**/resolve/internal/flow/**", "!$test"]
          deny: [*gate, *maker, *publish, *place, *project, *config, *prune, *registry, *index, *engine]
        maker:
          files: ["**/resolve/internal/maker/**", "**/resolve/internal/flow/gate/**", "!$test"]
          deny: [*publish, *place, *project, *config, *prune, *index]
        publish:
          files: ["**/resolve/internal/place/publish/**", "!$test"]
          deny: [*gate, *maker, *place, *project, *config, *prune, *index]
        place:
          files: ["**/resolve/internal/place/**", "!$test"]
          deny: [*gate, *maker, *project, *config, *prune, {pkg: github.com/imgkey/imgkey/internal/git}]
  exclusions:
    presets: [std-error-handling]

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
