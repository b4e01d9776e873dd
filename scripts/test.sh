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
# Two packages at a time, since several boot nodes. No cached results, since Go cannot see that a test which
# builds the agent or a package depends on those sources.
exec "$gotestsum" --format pkgname --format-hide-empty-pkg -- -p 2 -count 1 -timeout 25m "$@"
