package kubelet

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/test/must"
)

func TestImagesDelayLimit(t *testing.T) {
	const upgrades = "systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf"
	root := t.TempDir()
	files := host.Disk{Layout: host.LayoutOf(host.Linux), Root: root}
	// Each file is added to those before it.
	for _, tt := range []struct {
		path, content string
		want          time.Duration
		overrides     bool
	}{
		{"/usr/lib/systemd/logind.conf", "#InhibitDelayMaxSec=9", 5 * time.Second, false},
		{"/etc/systemd/logind.conf", " InhibitDelayMaxSec = 2min 30s\r\n", 150 * time.Second, false},
		{"/usr/lib/" + upgrades, "InhibitDelayMaxSec=30", 30 * time.Second, false},
		{"/etc/systemd/logind.conf.d/99-kubelet.conf", "InhibitDelayMaxSec=60", 30 * time.Second, false},
		{logindDropIn, "InhibitDelayMaxSec=90", 30 * time.Second, false},
		{"/etc/" + upgrades, "", time.Minute, false},
		{"/etc/systemd/logind.conf.d/x.conf", "InhibitDelayMaxSec=soon", time.Minute, false},
		{"/etc/systemd/logind.conf.d/y.conf.bak", "InhibitDelayMaxSec=1", time.Minute, false},
		{"/run/systemd/logind.conf.d/zzz.conf", "InhibitDelayMaxSec=1.5", 1500 * time.Millisecond, true},
	} {
		must.Succeed(t, os.MkdirAll(filepath.Dir(root+tt.path), 0o755))
		must.Succeed(t, os.WriteFile(root+tt.path, []byte("[Login]\n"+tt.content), 0o644))
		if got := imagesDelayLimit(files); got.longest != tt.want || got.overridesAgent() != tt.overrides {
			t.Errorf("with %s: got %v, want %v, overriding the agent's: %t", tt.path, got, tt.want, tt.overrides)
		}
	}
}

func FuzzTimeSpan(f *testing.F) {
	for _, seed := range []string{"30", "1min 30s", "infinity", "99999999999999999999days", "-1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if span, _ := parseTimeSpan(text); span < 0 {
			t.Errorf("%q lasts %v", text, span)
		}
	})
}
