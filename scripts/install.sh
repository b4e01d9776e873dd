#!/usr/bin/env bash
# Installs bin/agent and its supporting files under DESTDIR and PREFIX. It enables and starts nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

prefix=${PREFIX:-/usr/local}
# A shell leaves the tilde in `make install PREFIX=~/.local` alone unless it is bash.
prefix=${prefix/#\~/$HOME}
target=${DESTDIR:-}$prefix
if ! mkdir -p "$target/bin" 2>/dev/null || [ ! -w "$target/bin" ]; then
	echo "error: cannot write to $target/bin; run as root, or use: make install PREFIX=\$HOME/.local" >&2
	exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
scripts/stage.sh "$work" "$prefix"
cp LICENSE "$work/share/doc/azure-node-agent/"

install -m 0755 bin/agent "$target/bin/agent"
(cd "$work" && find . -type f) | while IFS= read -r file; do
	mkdir -p "$target/${file%/*}"
	install -m 0644 "$work/$file" "$target/$file"
done
echo "installed $target/bin/agent"
case ${prefix%/} in
/usr | /usr/local) unit=azure-node-agent ;;
*) unit=${prefix%/}/lib/systemd/system/azure-node-agent.service ;; # systemd does not look there by itself.
esac
echo "on a node, enable the daemon with: systemctl enable $unit"
