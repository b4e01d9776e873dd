# usage: wine.sh prepare TREE
#        wine.sh serve TREE
# Runs as PID 1 of new PID, mount and network namespaces: when it ends, so does all of Wine.
set -eu
mode=$1 tree=$2
mount -t proc proc /proc

if [ "$mode" = serve ]; then
	mkdir upper work root
	# Without "volatile", unmounting waits for the host's whole file system to be flushed.
	options=lowerdir=$tree,upperdir=upper,workdir=work
	mount -t overlay -o "$options,volatile" overlay root 2>/dev/null || mount -t overlay -o "$options" overlay root
	tree=$PWD/root
fi
mount -t proc proc "$tree/proc"
mount -t tmpfs tmpfs "$tree/tmp"
mount --rbind /dev "$tree/dev"
[ "$mode" = prepare ] || exec chroot "$tree" "$WINESERVER" --foreground --persistent

# What libwine's install script does: Wine loads zlib only with this mark in its header.
dlls=$tree/usr/lib/x86_64-linux-gnu/wine/x86_64-windows
cp "$tree/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$dlls"
{ printf 'Wine builtin DLL' && head -c 16 /dev/zero; } | dd of="$dlls/zlib1.dll" bs=1 seek=64 conv=notrunc status=none

chroot "$tree" /usr/lib/wine/wine64 wineboot --init
chroot "$tree" "$WINESERVER" --wait
# The prefix has a copy of each library, 700 MB in all.
for copy in "$tree$WINEPREFIX"/drive_c/windows/system32/*.dll; do
	[ ! -f "$dlls/${copy##*/}" ] || ln -f "$dlls/${copy##*/}" "$copy"
done
