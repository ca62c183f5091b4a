# `go test ./...` needs only Go and git. These targets need Debian 12, root and micromamba: see docs/how-it-works/development.md.
export IMGKEY_TESTBED ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/imgkey-testbed
export PATH := $(IMGKEY_TESTBED)/bin:$(PATH)
export AWS_EC2_METADATA_DISABLED := true
# The linter caches findings with their paths, so a cache shared with a clone that is gone reports false ones.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

TAGS := testbed,demo,bench,soak,release,real,interop
BENCH ?= .

.PHONY: test lint interop demo bench soak release-check real-vision real-torch interop-programs testbed

# `make lint` has just run vet. The tests mostly wait for engines, so more packages run at once than two cores would.
# The longest start first, so that none is left to run alone at the end.
test: lint
	.ci/go-test -race -vet=off -p 3 -tags testbed -timeout 60m $(addprefix ./internal/e2e/,pulling misses model) ./...

lint: testbed
	go vet -tags $(TAGS) ./...
	golangci-lint run --build-tags $(TAGS) ./...
	shellcheck .ci/run .ci/go-test .ci/install-* setup/find-imgkey
	actionlint

interop: interop-programs
	.ci/go-test -tags interop -timeout 60m ./internal/e2e/interop/...
	IMGKEY_TEST_DOCKER=29 .ci/go-test -count 1 -tags testbed -timeout 60m ./internal/e2e/pulling
	.ci/go-test -tags testbed,interop -timeout 90m ./internal/e2e/recipes

demo: testbed
	go test -tags testbed,demo -timeout 1h -count 1 -v -run '^TestDemo$$' ./internal/e2e/recipes

real-vision: testbed
	go test -tags testbed,real -timeout 2h -count 1 -v -run '^TestRealVision$$' ./internal/e2e/recipes

real-torch: testbed
	go test -tags testbed,real -timeout 12h -count 1 -v -run '^TestRealTorch$$' ./internal/e2e/recipes

bench: interop-programs
	go test -tags bench -timeout 3h -run '^$$' -bench '$(BENCH)' -benchtime 1x ./internal/bench

soak: testbed
	.ci/go-test -tags testbed,soak -timeout 2h -v ./internal/e2e/fleet ./internal/e2e/model

release-check: testbed
	.ci/go-test -tags testbed,release -timeout 1h -v ./internal/e2e/install

interop-programs: testbed
	.ci/install-interop "$(IMGKEY_TESTBED)"

testbed:
	.ci/install-testbed "$(IMGKEY_TESTBED)"
