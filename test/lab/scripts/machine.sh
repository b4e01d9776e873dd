# usage: machine.sh IMAGE chroot COMMAND...
#        machine.sh IMAGE boot NAME CGROUP...
# Runs in a node's folder, as PID 1 of new PID and mount namespaces: when it ends, nothing is left.
set -eu
image=$1 mode=$2
shift 2

mount -t proc proc /proc
mount -t tmpfs tmpfs /run
rm -rf work && mkdir work
# Without "volatile", unmounting waits for the host's whole file system to be flushed.
options=lowerdir=lower:$image,upperdir=disk/upper,workdir=work
mount -t overlay -o "$options,volatile" overlay root 2>/dev/null || mount -t overlay -o "$options" overlay root
# Overlays do not nest.
for dir in containerd kubelet; do
	mkdir -p "disk/$dir" "root/var/lib/$dir"
	mount --bind "disk/$dir" "root/var/lib/$dir"
done

if [ "$mode" = chroot ]; then
	mount -t proc -o ro proc root/proc
	mount -t tmpfs tmpfs root/run
	exec chroot root "$@"
fi

name=$1
shift
for cgroup; do
	echo 0 >"$cgroup/cgroup.procs"
done
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_USE_CGNS=1
systemd-nspawn --directory=root --machine="$name" --register=no --keep-unit --settings=no \
	--network-namespace-path=/proc/self/ns/net --capability=all --system-call-filter='@keyring bpf' \
	--resolv-conf=off --timezone=off --link-journal=no --console=read-only --bind=/dev/null:/dev/kmsg \
	/bin/sh /lab/init.sh
