#!/usr/bin/env bash
# usage: build.sh OUTPUT [GO BUILD FLAGS]
# Builds the release binary for GOOS and GOARCH. OUTPUT is absolute, or relative to the top of the source tree.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/release-env.sh

output=${1:?usage: build.sh OUTPUT [GO BUILD FLAGS]}
CGO_ENABLED=0 go build -trimpath -buildvcs=false "${@:2}" \
	-ldflags "-s -w -X main.version=$VERSION -X main.commit=$COMMIT" -o "$output" ./cmd/agent
