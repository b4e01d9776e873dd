package host

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// spelledAsIn gives each element of a relative path the case that it already has below root, so
// that a folder on any file system behaves like a Windows drive.
func spelledAsIn(root, path string) string {
	spelled := ""
	for name := range strings.SplitSeq(filepath.Clean(string(filepath.Separator)+path), string(filepath.Separator)) {
		if _, err := os.Lstat(filepath.Join(root, spelled, name)); err != nil {
			entries, _ := os.ReadDir(filepath.Join(root, spelled))
			matches := func(entry os.DirEntry) bool { return strings.EqualFold(entry.Name(), name) }
			if i := slices.IndexFunc(entries, matches); i >= 0 {
				name = entries[i].Name()
			}
		}
		spelled = filepath.Join(spelled, name)
	}
	return spelled
}
