#!/usr/bin/env bash
# usage: stage.sh DIR PREFIX
# Fills DIR with all that is installed under PREFIX except the binary, which alone depends on the architecture.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/release-env.sh
umask 022

dir=${1:?usage: stage.sh DIR PREFIX}
prefix=${2:?usage: stage.sh DIR PREFIX}
share=$dir/share
doc=$share/doc/azure-node-agent
mkdir -p "$doc" "$share"/{azure-node-agent,man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
agent=$work/agent
GOOS='' GOARCH='' scripts/build.sh "$agent" -tags manpages

"$agent" man "$share/man/man1"
gzip -9n "$share"/man/man1/*.1
"$agent" completion bash >"$share/bash-completion/completions/agent"
"$agent" completion zsh >"$share/zsh/site-functions/_agent"
"$agent" completion fish >"$share/fish/vendor_completions.d/agent.fish"
"$agent" config schema >"$share/azure-node-agent/config.schema.json"

# In a checkout, only what git tracks: a key that someone saved beside an example must not be shipped.
documents() {
	if [ -e .git ] && git rev-parse HEAD >/dev/null 2>&1; then
		git ls-files -z README.md CHANGELOG.md docs examples
	else
		printf 'README.md\0CHANGELOG.md\0'
		find docs examples -type f -print0
	fi
}
documents | while IFS= read -r -d '' file; do
	[ -f "$file" ] || continue
	mkdir -p "$doc/$(dirname "$file")"
	cat "$file" >"$doc/$file"
done

# The binary is static, so it carries the code of these modules and owes their notices.
for os in linux windows darwin; do
	GOOS=$os CGO_ENABLED=0 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/agent
done | LC_ALL=C sort -u | while read -r module source; do
	for notice in "$source"/{LICENSE,LICENCE,License,COPYING,NOTICE}*; do
		[ ! -f "$notice" ] || printf '==== %s: %s\n\n%s\n\n' "$module" "${notice##*/}" "$(cat "$notice")"
	done
done >"$doc/third-party-notices.txt"

unit=packaging/systemd/azure-node-agent.service
mkdir -p "$dir/lib/systemd/system"
text=$(cat "$unit")
installed=$prefix/bin/agent
printf '%s\n' "${text//\/usr\/bin\/agent/"$installed"}" >"$dir/lib/systemd/system/${unit##*/}"
