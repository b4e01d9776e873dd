#!/usr/bin/env bash
# usage: test.sh [GO TEST FLAGS AND PACKAGES]
# Prints a line for each package, then every skipped test with its reason, every failure, and the totals.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- ./...

if [ "$(id -u)" != 0 ]; then
	echo "Not root: the tests that boot lab nodes or install packages will be skipped."
fi
gotestsum=$(scripts/tool.sh gotestsum)

# The release build's settings, so that the tests and the packages that they build share one compilation.
export CGO_ENABLED=${CGO_ENABLED:-0}
GOFLAGS="$(go env GOFLAGS) -trimpath"
export GOFLAGS

# Packages start in the order given, and the long ones must not be left to run alone at the end.
[ "$*" != ./... ] || set -- ./test/{vm,e2e,packages,windows,fleet,lab,scenarios} ./...

# Four packages at a time, since several mostly wait. No cached results, since Go cannot see that a test which
# builds the agent or a package depends on those sources. Vetting is lint's job.
exec "$gotestsum" --format pkgname --format-hide-empty-pkg -- -p 4 -count 1 -vet off -timeout 25m "$@"
