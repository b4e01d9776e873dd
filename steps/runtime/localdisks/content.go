// Package localdisks puts containerd's and kubelet's folders on the VM's temp disk or local NVMe disks. It runs at
// each boot, from a unit that the local-disks step writes, because the disks may be blank or stale at any of them.
package localdisks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
)

// ownName labels the agent's file system, and names its array and its folder.
const ownName = "azure-node-agent"

// kind is what a disk holds. The zero value is the one that is never touched.
type kind int

const (
	foreign kind = iota
	blank
	// unfinished is a file system that the agent began to make when the power went.
	unfinished
	ownFileSystem
	ownArrayMember
)

// content is what the bytes of a disk say about it.
type content struct {
	kind kind
	// arrayID and arraySize are set for a member.
	arrayID   [16]byte
	arraySize int
}

const (
	block = 4096
	// tail is the end of a disk, which the agent's file system leaves out. It has room for unfinishedMark.
	tail           = 1 << 20
	unfinishedMark = ownName + " is making a file system here\n"
	smallestDisk   = 16 << 20
)

// inspect knows the agent's own formats, and takes anything else for data. So no list of signatures can be out of date.
func inspect(disk io.ReaderAt, size int64) (content, error) {
	if size < smallestDisk {
		return content{}, nil
	}
	head, mark := make([]byte, 2*block), make([]byte, len(unfinishedMark))
	if err := errors.Join(readAt(disk, head, 0), readAt(disk, mark, size-tail)); err != nil {
		return content{}, err
	}
	// The offsets are those of ext4's superblock, and of md's in its version 1.2.
	ext4, md := head[1024:], head[block:]
	const ext4Magic, mdMagic = 0xef53, 0xa92b4efc
	arrayName := text(md[32:64])
	switch {
	case !isErased(head[:1024]):
		// A partition table or a file system, perhaps over what the agent once wrote.
		return content{}, nil
	case binary.LittleEndian.Uint16(ext4[56:]) == ext4Magic && text(ext4[120:136]) == ownName:
		return content{kind: ownFileSystem}, nil
	case !isErased(head[:block]):
		return content{}, nil
	case binary.LittleEndian.Uint32(md) == mdMagic && arrayName[strings.LastIndex(arrayName, ":")+1:] == ownName:
		return content{ownArrayMember, [16]byte(md[16:32]), int(binary.LittleEndian.Uint32(md[92:]))}, nil
	case string(mark) == unfinishedMark:
		return content{kind: unfinished}, nil
	}
	return inspectUnknown(disk, size)
}

// inspectUnknown reads both ends, where formats keep their headers, and samples of the rest, for data that has none.
func inspectUnknown(disk io.ReaderAt, size int64) (content, error) {
	const end, samples = 4 << 20, 256
	stretches := [][2]int64{{0, end}, {size - end, end}}
	for i := range int64(samples) {
		stretches = append(stretches, [2]int64{size / samples * i / block * block, block})
	}
	for _, stretch := range stretches {
		data := make([]byte, stretch[1])
		if err := readAt(disk, data, stretch[0]); err != nil || !isErased(data) {
			return content{}, err
		}
	}
	return content{kind: blank}, nil
}

// isErased allows for both values that NVMe lets an unwritten block have.
func isErased(data []byte) bool {
	return (data[0] == 0 || data[0] == 0xff) && bytes.Count(data, data[:1]) == len(data)
}

func readAt(disk io.ReaderAt, data []byte, offset int64) error {
	_, err := io.ReadFull(io.NewSectionReader(disk, offset, int64(len(data))), data)
	return err
}

func text(field []byte) string {
	before, _, _ := bytes.Cut(field, []byte{0})
	return string(before)
}
