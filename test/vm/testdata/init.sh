#!/bin/sh
# The VM's first process. The probe sees the disk as the last boot left it, until the test lets systemd start.
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t tmpfs -o mode=755 tmpfs /run
busybox mkfifo /run/boot /run/stage /run/stage-status
/usr/local/bin/probe &
read -r _ </run/boot
if [ -L /etc/systemd/system/multi-user.target.wants/cloud-init.target ]; then
	python3 /lab/vm/stages.py &
fi
exec /lib/systemd/systemd
