version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, thelper, unconvert, unparam]
  settings:
    # Data flows down docs/architecture.md's table, and imports point up it.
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
