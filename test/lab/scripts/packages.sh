# usage: packages.sh DIR MIRROR SUITE PACKAGE...
# Unpacks packages of any Debian suite into DIR. apt gets lists of its own, so this machine's stay as they are.
set -eu
dir=$1 mirror=$2 suite=$3
shift 3

mkdir -p "$dir/apt/lists/partial" "$dir/apt/none"
cd "$dir/apt"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $suite main" >sources.list
private_apt() {
	apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/none" \
		-o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD" \
		-o Dir::Cache::pkgcache=packages.bin -o APT::Sandbox::User="$(id -un)" "$@"
}
private_apt update --error-on=any
private_apt download "$@"
for deb in *.deb; do
	dpkg-deb --extract "$deb" "$dir"
done
rm -r "$dir/apt"
