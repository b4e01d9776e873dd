package agent

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"

	"azure-node-agent/agent/host"
)

// replacedUnder reports whether the process was started as the binary, and that path now holds
// another program. The kernel knows, so nothing is hashed or recorded. Without /proc it says no.
func replacedUnder(files host.FileReader, pid int, binary string) bool {
	process := fmt.Sprint("/proc/", pid)
	running, runningErr := os.Stat(files.Locate(process + "/exe"))
	installed, installedErr := os.Stat(files.Locate(binary))
	if runningErr != nil || installedErr != nil || os.SameFile(running, installed) {
		return false
	}
	// A wrapper, or a unit that starts something else, never runs that file: no restart would help.
	arguments, _ := files.ReadFile(process + "/cmdline")
	return bytes.HasPrefix(arguments, []byte(binary+"\x00")) && isELF(files.Locate(binary))
}

func isELF(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic := make([]byte, len(elf.ELFMAG))
	_, err = io.ReadFull(file, magic)
	return err == nil && string(magic) == elf.ELFMAG
}
