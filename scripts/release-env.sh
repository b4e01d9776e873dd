# shellcheck shell=bash
# Sourced from the top of the source tree. Sets what identifies a build, unless the caller already has:
#   VERSION            1.2.3 on the tag v1.2.3, 1.2.3+4.gabc1234 four commits later, 0.0.0+… before any tag
#   COMMIT             the abbreviated commit, or "unknown"
#   SOURCE_DATE_EPOCH  the time stamped on every packaged file

# An unpacked archive may lie inside some other repository, whose history is not ours.
if [ -e .git ] && git_commit=$(git rev-parse --short=12 HEAD 2>/dev/null); then
	: "${COMMIT:=$git_commit}"
	: "${SOURCE_DATE_EPOCH:=$(git log -1 --no-show-signature --format=%ct)}"
	if git_tag=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null); then
		git_distance=$(git rev-list --count "$git_tag..HEAD")
	else
		git_tag=0.0.0 git_distance=$(git rev-list --count HEAD)
	fi
	[ "$git_distance" = 0 ] || git_tag+="+$git_distance.g${git_commit:0:7}"
	: "${VERSION:=$git_tag}"
fi
: "${VERSION:=0.0.0}" "${COMMIT:=unknown}" "${SOURCE_DATE_EPOCH:=$(date -r go.mod +%s)}"

VERSION=${VERSION#v}
if ! [[ $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$ ]]; then
	echo "error: version \"$VERSION\" cannot name a package; set VERSION to one such as 1.2.3 or 1.2.3-rc.1" >&2
	exit 2
fi
export VERSION COMMIT SOURCE_DATE_EPOCH
