# Makes qemu's disks look like Azure's, by their serial numbers. Links are udev's work, which this image has none of.
modprobe --all virtio_scsi sd_mod
printf 'Microsoft NVMe Direct Disk v2           \n' >/run/local-model
printf 'MSFT NVMe Accelerator v1.0              \n' >/run/remote-model
# $1 is how many disks there are. The kernel finds them in the background.
until [ "$(ls /sys/block | grep -cE '^(nvme[0-9]+n1|sd.)$')" = "$1" ]; do sleep 1; done
for disk in /sys/block/*; do
	case ${disk##*/}:$(cat "$disk/device/serial" "$disk/device/vpd_pg80" 2>/dev/null | tr -cd 'a-z0-9') in
	nvme*c*:*) ;;
	nvme*:local*) mount --bind /run/local-model "$disk/device/model" ;;
	nvme*:remote*) mount --bind /run/remote-model "$disk/device/model" ;;
	sd*:temp) mkdir -p /dev/disk/cloud && ln -s "../../${disk##*/}" /dev/disk/cloud/azure_resource ;;
	esac
done
