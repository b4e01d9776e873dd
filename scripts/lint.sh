#!/usr/bin/env bash
# usage: lint.sh [PACKAGES]
# Runs gofmt, go vet and golangci-lint, tests included, for Linux and for Windows, and reports all findings.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- ./...

golangci_lint=$(scripts/tool.sh golangci-lint)
# A cache that clones share names the files of another, and lint fails once that one is deleted.
export GOLANGCI_LINT_CACHE=${GOLANGCI_LINT_CACHE:-$PWD/bin/lint-cache}
status=0
if [ "$*" = ./... ]; then
	if command -v shellcheck >/dev/null; then
		shellcheck --external-sources .ci/run scripts/*.sh packaging/{deb,rpm}/p* test/e2e/testdata/az || status=1
	else
		echo "lint: shell scripts are not checked, because shellcheck is not on PATH"
	fi
fi
for os in linux windows; do
	export GOOS=$os
	# A package for one system alone is not an error on the other.
	directories=()
	while IFS= read -r directory; do
		[ -z "$directory" ] || directories+=("$directory")
	done < <(go list -e -tags manpages -f '{{if or .GoFiles .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' "$@")
	echo "lint: ${#directories[@]} packages for $os"
	[ ${#directories[@]} -gt 0 ] || continue
	linted=yes

	unformatted=$(find "${directories[@]}" -maxdepth 1 -name '*.go' -exec gofmt -l {} +) || status=1
	if [ -n "$unformatted" ]; then
		printf 'run gofmt -w on:\n%s\n' "$unformatted"
		status=1
	fi
	go vet -tags manpages "${directories[@]}" || status=1
	"$golangci_lint" run "${directories[@]}" || status=1
done
if [ -z "${linted:-}" ]; then
	echo "error: no Go package matches $*" >&2
	exit 2
fi
exit $status
