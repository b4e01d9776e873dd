//go:build unix

package main

import (
	"path/filepath"
	"testing"
)

func TestFolderDemoProvisionsTheExample(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	provisionFolder(t)
	for _, path := range []string{
		"etc/kubernetes/azure.json", "var/lib/kubelet/kubeconfig", "etc/systemd/system/kubelet.service",
	} {
		if found, _ := filepath.Glob(filepath.Join(dir, "*", "root", path)); len(found) != 1 {
			t.Errorf("the demo left no %s", path)
		}
	}
}
