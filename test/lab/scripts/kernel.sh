# usage: kernel.sh DIR IMAGE SUITE [SOURCES]
# Makes DIR/vmlinuz, DIR/initrd, and DIR/layer, which adds the modules to a node's disk.
set -eu
dir=$1 image=$2 suite=$3
shift 3

mkdir -p "$dir/layer/usr/lib" "$dir/early/bin" "$dir/early/modules" "$dir/early/root" "$dir/early/dev"
mmdebstrap --mode=root --format=directory --variant=extract --include=linux-image-cloud-amd64 "$suite" "$dir/packages" "$@"
cd "$dir"
mv packages/boot/vmlinuz-* vmlinuz
mv packages/lib/modules layer/usr/lib/
version=$(ls layer/usr/lib/modules)
depmod --basedir layer/usr "$version"

# The kernel's built-in disk driver is NVMe, whose state qemu cannot save. So an initrd loads virtio.
modprobe --dirname "$dir/layer/usr" --set-version "$version" --config /dev/null --show-depends --all virtio_pci virtio_blk virtio_net |
	awk '$1 == "insmod" && !seen[$2]++ { print NR + 10, $2 }' |
	while read -r order module; do cp "$module" "early/modules/$order.ko"; done
cp "$image/bin/busybox" early/bin/
cat >early/init <<'INIT'
#!/bin/busybox sh
set -e
for module in /modules/*; do busybox insmod "$module"; done
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t ext4 /dev/vda /root
busybox mount -o move /dev /root/dev
busybox ip link set lo up
busybox ip address add "$lab_address" dev eth0
busybox ip link set eth0 up
exec busybox switch_root /root "$lab_init"
INIT
chmod +x early/init
(cd early && find . | bin/busybox cpio -o -H newc) >initrd
rm -rf --one-file-system packages early
