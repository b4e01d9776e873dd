#!/usr/bin/env bash
# Prints the path of a pinned developer tool, installing it on first use. The tools stay out of go.mod, and
# live in the user's cache so that every checkout shares them.
set -euo pipefail

name=${1:-}
case $name in
golangci-lint) version=2.12.2 package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
gotestsum) version=1.13.0 package=gotest.tools/gotestsum ;;
nfpm) version=2.46.3 package=github.com/goreleaser/nfpm/v2/cmd/nfpm ;;
*)
	echo "usage: $0 golangci-lint|gotestsum|nfpm" >&2
	exit 2
	;;
esac

cache=${XDG_CACHE_HOME:-$HOME/.cache}/azure-node-agent/tools
tool=$cache/$name-$version

# golangci-lint takes minutes to compile, so a ready build is worth trying first.
install_prebuilt() {
	[ "$name" = golangci-lint ] && command -v micromamba >/dev/null &&
		micromamba create --quiet --yes --prefix "$work/env" --channel conda-forge "$name=$version" &&
		cp "$work/env/bin/$name" "$work/$name"
}

if [ ! -f "$tool" ]; then
	echo "installing $name $version in $cache" >&2
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/.install.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	install_prebuilt >&2 || GOOS='' GOARCH='' GOBIN=$work go install "$package@v$version" >&2
	mv "$work/$name" "$tool"
fi
echo "$tool"
