PKGS    ?= ./...
PREFIX  ?= /usr/local
DESTDIR ?=
export PREFIX DESTDIR

.PHONY: build package install lint test demo bench clean help

build: ## Build the static binary, bin/agent
	scripts/build.sh bin/agent

package: ## Build the debs, the rpms and SHA256SUMS in dist/
	rm -rf dist
	scripts/package.sh all dist

install: build ## Install under PREFIX (/usr/local), inside DESTDIR if set
	scripts/install.sh

lint: ## Run gofmt, go vet and golangci-lint for Linux and Windows; PKGS narrows it
	scripts/lint.sh $(PKGS)

test: ## Run the tests, and as root those on real nodes too; PKGS narrows it
	scripts/test.sh $(PKGS)

demo: ## Provision a real node and run a pod; without root, provision a folder
	go run ./test/demo

bench: ## Measure time to Ready, memory and size (root)
	go run ./test/bench

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-8s  %s\n", $$1, $$2 }' Makefile
