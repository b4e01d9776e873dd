//go:build !windows

package metadata

import "azure-node-agent/metadata/internal/smbios"

func firmware(readFile func(string) ([]byte, error)) smbios.Facts {
	tag, _ := readFile("/sys/class/dmi/id/chassis_asset_tag")
	id, _ := readFile("/sys/class/dmi/id/product_uuid")
	return smbios.Facts{ChassisAssetTag: string(tag), ProductUUID: string(id)}
}
