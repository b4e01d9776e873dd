//go:build !windows

package metadata_test

import (
	"io/fs"
	"testing"

	"azure-node-agent/metadata"
)

// dmiFile is a sysfs with one DMI file, or none if content is empty.
func dmiFile(name, content string) func(string) ([]byte, error) {
	return func(path string) ([]byte, error) {
		if path != "/sys/class/dmi/id/"+name || content == "" {
			return nil, fs.ErrNotExist
		}
		return []byte(content), nil
	}
}

func TestOnAzure(t *testing.T) {
	for tag, want := range map[string]bool{"7783-7084-3265-9085-8269-3286-77\n": true, "No Asset Tag\n": false,
		"": false} {
		if got := metadata.OnAzure(dmiFile("chassis_asset_tag", tag)); got != want {
			t.Errorf("%q: got %t", tag, got)
		}
	}
}

func TestMachineID(t *testing.T) {
	for id, want := range map[string]string{
		"0A1B2C3D-0000-1111-2222-33334444FFFF\n": "0a1b2c3d-0000-1111-2222-33334444ffff",
		"00000000-0000-0000-0000-000000000000\n": "",
		"FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF\n": "",
		"Not Settable\n":                         "",
		"":                                       "",
	} {
		if got := metadata.MachineID(dmiFile("product_uuid", id)); got != want {
			t.Errorf("%q: got %q", id, got)
		}
	}
}
