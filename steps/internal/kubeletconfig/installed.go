package kubeletconfig

import (
	"cmp"
	"context"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"regexp"
	"time"

	"azure-node-agent/steps/internal/command"
)

// InstalledVersion returns the version of the kubelet at path. It runs the program only when the
// file does not say: starting kubelet takes a noticeable part of a whole boot.
func InstalledVersion(ctx context.Context, path string) (Version, error) {
	if version, ok := stampedVersion(path); ok {
		return version, nil
	}
	output, err := command.Run(ctx, time.Minute, []string{path, "--version"})
	if err != nil {
		return Version{}, fmt.Errorf("running %s --version: %w", path, err)
	}
	// A wrapper script may say more.
	version, err := ParseVersion(cmp.Or(regexp.MustCompile(`(?m)^Kubernetes .*`).FindString(output), output))
	if err != nil {
		return Version{}, fmt.Errorf("reading the output of %s --version: %w", path, err)
	}
	return version, nil
}

const (
	// A Go string variable is an address and a length.
	stringHeaderSize = 16
	// The variables of one version package lie within this many bytes of its gitCommit.
	stampReach  = 4 * stringHeaderSize
	commitSize  = 40
	maxStamp    = 128
	maxDataSize = 16 << 20
)

// stampedVersion reads the gitVersion variables that the Kubernetes build sets, one in
// component-base and one in client-go, each next to a gitCommit. Release binaries have no symbol
// table, and -trimpath keeps the linker flags out of their build info, so the variables are found
// by their shape. Anything but two stamps that agree counts as not found.
func stampedVersion(path string) (Version, bool) {
	file, err := elf.Open(path)
	if err != nil {
		return Version{}, false
	}
	defer file.Close()
	variables, constants := file.Section(".data"), file.Section(".rodata")
	if file.Class != elf.ELFCLASS64 || variables == nil || constants == nil ||
		variables.Size > maxDataSize || constants.ReaderAt == nil {
		return Version{}, false
	}
	data, err := variables.Data()
	if err != nil {
		return Version{}, false
	}
	stringAt := func(offset int, shortest, longest uint64) string {
		if offset < 0 || offset+stringHeaderSize > len(data) {
			return ""
		}
		start := file.ByteOrder.Uint64(data[offset:]) - constants.Addr
		size := file.ByteOrder.Uint64(data[offset+8:])
		if size < shortest || size > longest || start >= constants.Size {
			return ""
		}
		text := make([]byte, size)
		if _, err := constants.ReadAt(text, int64(start)); err != nil {
			return ""
		}
		return string(text)
	}

	var stamps []Version
	for offset := 0; offset < len(data); offset += 8 {
		if commit, err := hex.DecodeString(stringAt(offset, commitSize, commitSize)); err != nil || len(commit) == 0 {
			continue
		}
		for near := offset - stampReach; near <= offset+stampReach; near += stringHeaderSize {
			text := stringAt(near, uint64(len("v1.17.0")), maxStamp)
			if version, err := ParseVersion(text); err == nil && text[0] == 'v' {
				stamps = append(stamps, version)
			}
		}
	}
	if len(stamps) != 2 || stamps[0] != stamps[1] {
		return Version{}, false
	}
	return stamps[0], true
}
