#!/usr/bin/env bash
# usage: package.sh deb|rpm|zip|macos|all... OUTDIR
# deb, rpm and macos are for this machine's architecture, or GOARCH; zip is for Windows on amd64.
# all is every release file, with SHA256SUMS.
# Prints the path of each file that it writes.
set -euo pipefail
umask 022
export LC_ALL=C TZ=UTC

usage() {
	echo "usage: $0 deb|rpm|zip|macos|all... OUTDIR" >&2
	exit 2
}
[ $# -ge 2 ] || usage
formats=("${@:1:$#-1}")
for format in "${formats[@]}"; do
	[[ $format =~ ^(deb|rpm|zip|macos|all)$ ]] || usage
done
mkdir -p "${!#}"
out=$(cd "${!#}" && pwd)

cd "$(dirname "$0")/.."
. scripts/release-env.sh
export MAINTAINER=${MAINTAINER:-azure-node-agent maintainers <maintainers@azure-node-agent.invalid>}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"
cp -R packaging LICENSE "$work/"
scripts/stage.sh "$work/usr" /usr

staged_contents() {
	cd "$work"
	find usr -name '*.service' -printf '  - {src: "%p", dst: "/%p"}\n'
	find usr/share/doc -mindepth 1 -type d -printf '  - {dst: "/%p", type: dir}\n'
	find usr/share/{doc,man} -type f -printf '  - {packager: deb, src: "%p", dst: "/%p"}\n' \
		-printf '  - {packager: rpm, src: "%p", dst: "/%p", type: doc}\n'
}
(staged_contents) >>"$work/packaging/nfpm.yaml"

cat >"$work/changelog.yaml" <<END
- semver: ${VERSION/-/\~}-1
  date: $(date -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
  packager: '${MAINTAINER//\'/\'\'}'
  deb: {urgency: medium, distributions: [stable]}
  changes: [{note: Build of commit $COMMIT.}]
END

# Neither the umask of the checkout nor the time of the build may reach a package.
chmod -R u=rwX,go=rX "$work"/{usr,packaging,LICENSE}
find "$work" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +

linux_package() {
	local format=$1 arch=$2 nfpm log
	nfpm=$(scripts/tool.sh nfpm)
	GOOS=linux GOARCH=$arch scripts/build.sh "$work/agent"
	if ! log=$(cd "$work" && ARCH=$arch "$nfpm" package --config packaging/nfpm.yaml --packager "$format" --target out/); then
		echo "$log" >&2
		exit 1
	fi
}

# usage: zip_package OS ARCH PROGRAM [FILE...]
zip_package() {
	local os=$1 arch=$2 dir=$work/$1-$2
	mkdir -p "$dir"
	cp "${@:4}" LICENSE "$work"/usr/share/{azure-node-agent/config.schema.json,doc/azure-node-agent/third-party-notices.txt} "$dir/"
	chmod 0644 "$dir"/*
	GOOS=$os GOARCH=$arch scripts/build.sh "$dir/$3"
	touch -d "@$SOURCE_DATE_EPOCH" "$dir"/*
	GOOS='' GOARCH='' go run ./scripts/zip "$dir" >"$work/out/azure-node-agent_${VERSION}_${os}_$arch.zip"
}

windows_zip() { zip_package windows amd64 agent.exe packaging/windows/install.ps1; }

macos_zip() { zip_package darwin "$1" agent; }

for format in "${formats[@]}"; do
	case $format in
	deb | rpm) linux_package "$format" "$(go env GOARCH)" ;;
	zip) windows_zip ;;
	macos) macos_zip "$(go env GOARCH)" ;;
	all)
		for arch in amd64 arm64; do
			linux_package deb "$arch"
			linux_package rpm "$arch"
			macos_zip "$arch"
		done
		windows_zip
		(cd "$work/out" && sha256sum azure-node-agent* >SHA256SUMS)
		;;
	esac
done

for file in "$work"/out/*; do
	mv "$file" "$out/"
	echo "$out/${file##*/}"
done
