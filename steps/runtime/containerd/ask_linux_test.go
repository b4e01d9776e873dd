package containerd

import (
	"os"
	"path/filepath"
	"testing"

	"azure-node-agent/test/must"
)

func TestAnAnswerThatComesLateIsReadWhole(t *testing.T) {
	program := filepath.Join(t.TempDir(), "containerd")
	const script = "#!/bin/sh\necho 'version = 2'\n(sleep 1.5; echo 'root = \"/late\"') &\n"
	must.Succeed(t, os.WriteFile(program, []byte(script), 0o700))
	config, err := Load(filesOf(nil), program, mainPath, []byte(v2))
	must.Succeed(t, err)
	effective, err := config.ask(t.Context())
	must.Succeed(t, err)
	if got := effective["root"]; got != "/late" {
		t.Errorf("root = %v", got)
	}
}
