package kubeletconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

func TestInstalledVersionRunsAWrapper(t *testing.T) {
	for script, want := range (strs{
		"echo Kubernetes v1.30.3":                "1.30.3",
		"echo note >&2; echo Kubernetes v1.30.3": "1.30.3",
		"echo hello":                             `"hello\n" is not a Kubernetes version`,
		"echo no such library >&2; exit 127":     "exit status 127: no such library",
	}) {
		path := filepath.Join(t.TempDir(), "kubelet")
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		version, err := InstalledVersion(t.Context(), path)
		got := version.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestOtherProgramsHaveNoStamp(t *testing.T) {
	for _, path := range []string{"/proc/self/exe", "/bin/sh", "/no/such/file"} {
		if version, ok := stampedVersion(path); ok {
			t.Errorf("%s has the stamp %s", path, version)
		}
	}
}

func BenchmarkInstalledVersion(b *testing.B) {
	path := lab.KubernetesBinary(b, lab.KubernetesVersion, "kubelet")
	for b.Loop() {
		if _, err := InstalledVersion(b.Context(), path); err != nil {
			b.Fatal(err)
		}
	}
}
