package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestKubernetesBinaryHasTheVersionAskedFor(t *testing.T) {
	got, err := output(exec.Command(KubernetesBinary(t, KubernetesVersion, "kubelet"), "--version"))
	if err != nil || !strings.Contains(got, "v"+KubernetesVersion) {
		t.Fatalf("kubelet --version = %q, %v", got, err)
	}
}

func TestDownloadKeepsOnlyWhatMatchesItsChecksum(t *testing.T) {
	sum := fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte("program")))
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"whole":          {Data: []byte("program")},
		"whole.sha256":   {Data: sum},
		"cut":            {Data: []byte("prog")},
		"cut.sha256":     {Data: sum},
		"without-sum":    {Data: []byte("program")},
		"missing.sha256": {Data: sum},
	}))
	defer server.Close()
	for name, want := range map[string]string{"whole": "program", "cut": "", "without-sum": "", "missing": ""} {
		path := filepath.Join(t.TempDir(), name)
		err := download(server.URL+"/"+name, path)
		if got, _ := os.ReadFile(path); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%s: saved %q with error %v, want %q", name, got, err, want)
		}
	}
}
