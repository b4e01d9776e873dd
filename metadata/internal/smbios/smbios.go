// Package smbios reads two facts from the table that Windows returns from
// GetSystemFirmwareTable. Linux has them as files in sysfs.
package smbios

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

const (
	windowsHeaderSize   = 8
	structureHeaderSize = 4

	typeSystem  = 1
	typeChassis = 3

	uuidOffset     = 8
	uuidSize       = 16
	assetTagOffset = 8
)

// Facts are empty where the table is silent or damaged.
type Facts struct {
	ChassisAssetTag string
	ProductUUID     string
}

// Parse reads a RawSMBIOSData structure.
func Parse(raw []byte) Facts {
	var facts Facts
	table := raw[min(windowsHeaderSize, len(raw)):]
	for len(table) >= structureHeaderSize {
		kind, size := table[0], int(table[1])
		if size < structureHeaderSize || size > len(table) {
			break
		}
		// Fixed fields come first, then the strings that they name by number.
		fields := table[:size]
		texts, rest, whole := bytes.Cut(table[size:], []byte{0, 0})
		if !whole {
			break
		}
		switch {
		case kind == typeSystem && size >= uuidOffset+uuidSize:
			facts.ProductUUID = formatUUID(fields[uuidOffset : uuidOffset+uuidSize])
		case kind == typeChassis && size > assetTagOffset:
			list := bytes.Split(texts, []byte{0})
			if number := int(fields[assetTagOffset]); number >= 1 && number <= len(list) {
				facts.ChassisAssetTag = string(list[number-1])
			}
		}
		table = rest
	}
	return facts
}

// formatUUID follows SMBIOS, which stores the first three groups little-endian.
func formatUUID(id []byte) string {
	order := binary.LittleEndian
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x",
		order.Uint32(id), order.Uint16(id[4:]), order.Uint16(id[6:]), id[8:10], id[10:])
}
