//go:build !windows

package metadata

func assetTag(readFile func(string) ([]byte, error)) string {
	return readDMI(readFile, "chassis_asset_tag")
}

func productUUID(readFile func(string) ([]byte, error)) string {
	return readDMI(readFile, "product_uuid")
}

func readDMI(readFile func(string) ([]byte, error), name string) string {
	data, err := readFile("/sys/class/dmi/id/" + name)
	if err != nil {
		return ""
	}
	return string(data)
}
