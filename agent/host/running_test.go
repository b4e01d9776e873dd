//go:build linux

package host

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"testing"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/must"
)

func TestAFolderAnswersNothingForTheRunningNode(t *testing.T) {
	layout := LayoutOf(Linux)
	view := Host{Layout: layout, Files: Disk{Layout: layout, Root: t.TempDir()}}.View()
	listener := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()

	_, status := view.Services.Status(t.Context(), "kubelet")
	_, account := view.Accounts.Lookup("root")
	_, dial := view.Dial(t.Context(), "tcp", listener.Addr().String())
	_, find := view.Find("/usr/bin/etcd")
	for question, err := range map[string]error{"status": status, "account": account, "dial": dial, "find": find} {
		if !errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v", question, err)
		}
	}
	if program := view.FindProgram("sh"); program != "" {
		t.Errorf("this machine's %s passes for the node's", program)
	}
}

func TestReadReferenced(t *testing.T) {
	layout, root := LayoutOf(Linux), t.TempDir()
	outside := filepath.Join(t.TempDir(), "beside-the-config")
	must.Succeed(t, os.WriteFile(outside, []byte("outside"), 0o600))
	must.Succeed(t, os.WriteFile(root+"/replaced", []byte("old"), 0o600))
	must.Succeed(t, os.WriteFile(root+"/huge", make([]byte, plaintext.MaxSize+1), 0o600))
	dryRun := NewOverlay(layout, Disk{Layout: layout, Root: root})
	for _, path := range []string{"/replaced", "/added"} {
		must.Succeed(t, dryRun.WriteFile(path, []byte("planned"), Attributes{Mode: 0o600}))
	}
	view := Host{Layout: layout, Files: dryRun}.View()

	for path, want := range map[string]string{"/replaced": "planned", "/added": "planned", outside: "outside"} {
		if got, err := view.ReadReferenced(path); err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v", path, got, err)
		}
	}
	for path, want := range map[string]error{"/huge": plaintext.ErrTooLarge, outside + "-not": fs.ErrNotExist} {
		if _, err := view.ReadReferenced(path); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}
