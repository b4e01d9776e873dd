package metadata

import "strings"

// azureAssetTag is the chassis asset tag of every Azure VM.
const azureAssetTag = "7783-7084-3265-9085-8269-3286-77"

// OnAzure reports whether the firmware says that this is an Azure VM. It sends
// nothing. Linux reads sysfs through readFile; Windows asks the system instead.
func OnAzure(readFile func(path string) ([]byte, error)) bool {
	return strings.TrimSpace(firmware(readFile).ChassisAssetTag) == azureAssetTag
}

// MachineID returns the firmware's product UUID in lower case, or "" when it is
// unknown; on Linux only root can read it. It differs between VMs made from one
// image. On generation 1 VMs its byte order is not that of Instance.VMID.
func MachineID(readFile func(path string) ([]byte, error)) string {
	id := strings.ToLower(strings.TrimSpace(firmware(readFile).ProductUUID))
	// SMBIOS uses all zeros and all ones for "not set".
	if len(id) != 36 || strings.Trim(id, "0-") == "" || strings.Trim(id, "f-") == "" {
		return ""
	}
	return id
}
