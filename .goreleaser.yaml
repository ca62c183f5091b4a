version: 2
project_name: imgkey

builds:
  - main: ./cmd/imgkey
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    ldflags: ["-s -w -X main.version={{.Version}}"]

# Bare binaries, which is what the action's imgkey-url takes.
archives:
  - formats: [binary]
    name_template: "{{.ProjectName}}_{{.Os}}_{{.Arch}}"

checksum:
  name_template: checksums.txt
