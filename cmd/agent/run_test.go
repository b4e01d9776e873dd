package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestIsThisMachine(t *testing.T) {
	folder := t.TempDir()
	roots := map[string]bool{"": true, "/": true, "/none/..": true, folder: false, filepath.Join(folder, "new"): false}
	if link := filepath.Join(folder, "link"); os.Symlink("/", link) == nil {
		roots[link] = true
	}
	for root, want := range roots {
		if got := isThisMachine(root); got != want {
			t.Errorf("%q: got %t", root, got)
		}
	}
}
