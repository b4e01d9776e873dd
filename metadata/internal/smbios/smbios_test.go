package smbios

import "testing"

const table = "\x00\x03\x01\x00\x00\x00\x00\x00" + // Windows's header
	"\x20\x04\x00\x00" + "\x00\x00" + // a structure with no strings
	"\x01\x19\x01\x00\x01\x00\x00\x00" + "\x33\x22\x11\x00\x55\x44\x77\x66\x88\x99\xaa\xbb\xcc\xdd\xee\xff\x06" +
	"Maker\x00\x00" +
	"\x03\x09\x02\x00\x01\x03\x00\x02\x03" + "Maker\x00Serial\x00Tag\x00\x00"

func TestParse(t *testing.T) {
	want := Facts{ChassisAssetTag: "Tag", ProductUUID: "00112233-4455-6677-8899-aabbccddeeff"}
	if got := Parse([]byte(table)); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestCutOffTableGivesNoPartialFact(t *testing.T) {
	for size := range len(table) {
		if got := Parse([]byte(table[:size])); got.ChassisAssetTag != "" {
			t.Errorf("%d bytes gave %+v", size, got)
		}
	}
}
