package etcd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestClaimDataDirRefusesAFolderInOtherUse(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "kubelet"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := ClaimDataDir(dir, os.Getuid(), os.Getgid()); err == nil || !strings.Contains(err.Error(), "holds kubelet") {
		t.Errorf("got %v", err)
	}
}
