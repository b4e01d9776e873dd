//go:build linux

package scenarios

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	embeddedData = regexp.MustCompile(`(?m)(-data: ).+$`)
	anchorName   = regexp.MustCompile(`-[0-9a-f]{16}\.crt$`)
	linuxPath    = regexp.MustCompile(`[\s"=]/(etc|var|run|usr|opt|sys|proc)/`)
)

// windowsTree lists a rendered Windows node but for the agent's state, with fresh keys left out.
// It fails on a byte order mark or a Linux path.
func windowsTree(ts *testscript.TestScript, _ bool, args []string) {
	var listing bytes.Buffer
	eachFile(ts, args[0], func(path string, info fs.FileInfo, content []byte) {
		if info.IsDir() || strings.HasPrefix(path, "/ProgramData/") {
			return
		}
		if bytes.HasPrefix(content, []byte("\uFEFF")) || linuxPath.Match(content) {
			ts.Fatalf("%s has a byte order mark or a Linux path:\n%s", path, content)
		}
		fmt.Fprintf(&listing, "== %s %04o\n", anchorName.ReplaceAllString(path, "-HASH.crt"), info.Mode().Perm())
		if extension := filepath.Ext(path); extension != ".crt" && extension != ".key" && extension != ".pfx" {
			listing.WriteString(strings.TrimSpace(string(embeddedData.ReplaceAll(content, []byte("${1}DATA")))) + "\n")
		}
	})
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), listing.Bytes(), 0o600))
}
