//go:build linux

package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/test/must"
)

func TestOnlySetupThatCouldRaceTheNodeIsAwaited(t *testing.T) {
	const (
		image, dropIn = "/etc/cloud/cloud.cfg", "/etc/cloud/cloud.cfg.d/90.cfg"
		given         = cloudInitInstance + "/cloud-config.txt"
		powerStateRan = cloudInitInstance + "/sem/config_power_state_change"
		reboot        = "#cloud-config\npower_state: {mode: reboot}"
	)
	type file struct {
		path, content string
		age           time.Duration
	}
	running := []file{
		{cloudInitStatus, "{}", 0}, {cloudInitData, "{}", time.Hour}, {given, "", 0},
		{image, "cloud_init_modules: [mounts]\ncloud_config_modules: [runcmd]\npackage_upgrade: false", 0},
	}
	finished := file{cloudInitResult, "{}", 0}
	for name, test := range map[string]struct {
		files []file
		want  string
	}{
		"no custom data":      {nil, ""},
		"empty #cloud-config": {[]file{{given, "#cloud-config\n\n{}\n...\n", 0}}, ""},
		"#cloud-config":       {[]file{{given, "#cloud-config\nruncmd: [reboot]", 0}}, "#cloud-config"},
		"a script":            {[]file{{cloudInitInstance + "/scripts/part-001", "#!/bin/sh", 0}}, "the scripts"},
		"the image's script":  {[]file{{"/var/lib/cloud/scripts/per-boot/a", "#!/bin/sh", 0}}, "per-boot"},
		"the image's upgrade": {[]file{{dropIn, "package_upgrade: true", 0}}, "/etc/cloud"},
		"a file not read":     {[]file{{dropIn + ".orig", "package_upgrade: true", 0}}, ""},
		"late mounts":         {[]file{{dropIn, "cloud_config_modules: [[mounts, always]]", 0}}, "module mounts"},
		"finished":            {[]file{{given, "runcmd: [a]", 0}, {powerStateRan, "", 0}, finished}, ""},
		"about to reboot":     {[]file{{given, reboot, 0}, {powerStateRan, "", 0}, finished}, "power_state"},
		"has rebooted":        {[]file{{given, reboot, 0}, {powerStateRan, "", 2 * time.Hour}, finished}, ""},
		"does not reboot":     {[]file{{given, reboot, 0}, {powerStateRan, "", 0}, {cloudInitResult, "", time.Minute}}, ""},
		"reboots later":       {[]file{finished, {scheduledShutdown, "MODE=reboot", 0}}, "shutdown"},
	} {
		node := folderOf(t, host.Linux)
		for _, f := range append(running, test.files...) {
			path, when := put(t, node, f.path, f.content), time.Now().Add(-f.age)
			must.Succeed(t, os.Chtimes(path, when, when))
		}
		if got := unfinishedSetup(node).awaited; !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: waits until %q, want %q", name, got, test.want)
		}
	}

	disabled := folderOf(t, host.Linux)
	put(t, disabled, given, reboot)
	if got := unfinishedSetup(disabled).awaited; got != "" {
		t.Errorf("with cloud-init off, waits until %q", got)
	}
}

func TestWindowsSetupIsAwaited(t *testing.T) {
	node := folderOf(t, host.Windows)
	for state, want := range map[string]bool{"IMAGE_STATE_UNDEPLOYABLE": true, "IMAGE_STATE_COMPLETE": false} {
		put(t, node, windowsSetupState, "[State]\r\nImageState="+state+"\r\n")
		if got := unfinishedSetup(node).awaited; (got != "") != want {
			t.Errorf("in %s, waits until %q", state, got)
		}
	}
}

func folderOf(t *testing.T, system host.OS) host.View {
	layout := host.LayoutOf(system)
	return host.View{Layout: layout, Files: host.Disk{Layout: layout, Root: t.TempDir()}}
}

func put(t *testing.T, node host.View, path, content string) (located string) {
	located = node.Files.Locate(path)
	must.Succeed(t, os.MkdirAll(filepath.Dir(located), 0o755))
	must.Succeed(t, os.WriteFile(located, []byte(content), 0o600))
	return located
}
