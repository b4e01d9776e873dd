# Makes the container look like a VM, then becomes systemd.
set -eu
exec 2>/lab/init.log

mount --make-rshared /
for hierarchy in $(awk '$3 == "cgroup" { print $2 }' /proc/mounts); do
	mount -o remount,bind,rw "$hierarchy"
done

[ ! -e /lab/read-only-usr ] || mount --bind -o ro /usr /usr

# These settings belong to the whole kernel, so the node gets private files in their place.
mkdir /run/lab
private_sysctl() {
	file=/run/lab/$(echo "$1" | tr / .)
	echo "${2:-$(cat "/proc/sys/$1")}" >"$file"
	mount --bind "$file" "/proc/sys/$1"
}
private_sysctl vm/overcommit_memory 1
private_sysctl vm/panic_on_oom 0
private_sysctl kernel/panic 10
private_sysctl kernel/panic_on_oops 1
private_sysctl kernel/keys/root_maxkeys 1000000
private_sysctl kernel/keys/root_maxbytes 25000000
private_sysctl vm/max_map_count
private_sysctl fs/inotify/max_user_instances
private_sysctl fs/inotify/max_user_watches

# The node has its own DMI data, and sees which modules the kernel has.
mount -o remount,rw /sys
mkdir /sys/.real
mount -t sysfs -o ro sysfs /sys/.real
[ -e /sys/module ] || ln -s .real/module /sys/module
mount -t tmpfs -o mode=755 tmpfs /sys/class
ln -s /sys/.real/class/* /sys/class/
rm -f /sys/class/dmi
cp -r /lab/dmi /sys/class/dmi
mount -o remount,ro /sys

exec /lib/systemd/systemd
