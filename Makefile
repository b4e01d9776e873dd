PKGS    ?= ./...
PREFIX  ?= /usr/local
DESTDIR ?=
CUTS    ?= 12
SEED    ?= 1
export PREFIX DESTDIR

.PHONY: build package install lint test test-vm fuzz demo bench clean help

build: ## Build the static binary, bin/agent
	scripts/build.sh bin/agent

package: ## Build the debs, the rpms, the Windows and macOS zips and SHA256SUMS in dist/
	rm -rf dist
	scripts/package.sh all dist

install: build ## Install under PREFIX (/usr/local), inside DESTDIR if set
	scripts/install.sh

lint: ## Run gofmt, go vet and golangci-lint for Linux and Windows; PKGS narrows it
	scripts/lint.sh $(PKGS)

test: ## Run the tests, and as root those on real nodes too; PKGS narrows it
	scripts/test.sh $(PKGS)

test-vm: ## In a real VM: local disks, a power-off, and CUTS (12) power cuts in each of six scenarios (root)
	CI=true go test ./test/vm -v -count 1 -parallel 2 -timeout 3h -cuts $(CUTS) -seed $(SEED)

fuzz: ## Fuzz every reader, for FUZZTIME (20s) each
	scripts/fuzz.sh $(FUZZTIME)

demo: ## Provision a real node and run a pod; without root, provision a folder
	go run ./test/demo

bench: ## Measure time to Ready, memory and size (root)
	go run ./test/bench

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-8s  %s\n", $$1, $$2 }' Makefile
