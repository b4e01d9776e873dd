package daemon

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
)

const (
	cloudInitStatus   = "/run/cloud-init/status.json"
	cloudInitData     = "/run/cloud-init/instance-data.json"
	cloudInitResult   = "/run/cloud-init/result.json"
	cloudInitInstance = "/var/lib/cloud/instance"
	scheduledShutdown = "/run/systemd/shutdown/scheduled"
	windowsSetupState = `C:\Windows\Setup\State\State.ini`

	// cloud-init carries out power_state only after it has written its result.
	powerStateGrace = 30 * time.Second
)

// osSetup is what the system's own first-boot tools have yet to do. They may rename the host, format a disk or reboot.
type osSetup struct {
	// awaited is empty if there is nothing to wait for.
	awaited string
	// It ends when the file changes, or at the time.
	file  string
	until time.Time
}

func unfinishedSetup(node host.View) osSetup {
	if node.OS == host.Windows {
		content, _ := node.Files.ReadFile(windowsSetupState)
		if state, _ := plaintext.Decode(content); len(state) > 0 && !bytes.Contains(state, []byte("IMAGE_STATE_COMPLETE")) {
			return osSetup{awaited: "Windows Setup has finished", file: windowsSetupState}
		}
		return osSetup{}
	}
	if node.Exists(scheduledShutdown) {
		return osSetup{awaited: "the scheduled shutdown is over", file: scheduledShutdown}
	}
	if !node.Exists(cloudInitStatus) {
		return osSetup{}
	}
	// The daemon's unit follows cloud-init's network stage, so only the two later stages are in question.
	settings, work := readCloudConfig(node)
	finished := modified(node, cloudInitResult)
	if work = cmp.Or(work, settings.lateWork(), scriptsToRun(node)); finished.IsZero() && work != "" {
		return osSetup{awaited: "cloud-init has finished with " + work, file: cloudInitResult}
	}
	inThisBoot := modified(node, cloudInitInstance+"/sem/config_power_state_change").After(modified(node, cloudInitData))
	if until := finished.Add(powerStateGrace); settings.PowerState != nil && inThisBoot && time.Now().Before(until) {
		return osSetup{awaited: "cloud-init has carried out power_state", file: cloudInitResult, until: until}
	}
	return osSetup{}
}

func modified(node host.View, path string) time.Time {
	info, err := os.Stat(node.Files.Locate(path))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// cloudConfig is the little of cloud-init's config that tells whether an image gives its later stages such work.
type cloudConfig struct {
	Commands      []any          `yaml:"runcmd"`
	Packages      []any          `yaml:"packages"`
	Upgrade       bool           `yaml:"package_upgrade"`
	PowerState    map[string]any `yaml:"power_state"`
	ConfigModules []any          `yaml:"cloud_config_modules"`
	FinalModules  []any          `yaml:"cloud_final_modules"`
}

// readCloudConfig counts any custom data as work, since there is no end to what it can ask for.
func readCloudConfig(node host.View) (settings cloudConfig, work string) {
	read := func(path string) []byte {
		content, _ := node.Files.ReadFile(path)
		// cloud-init reports the faults of its own files.
		_ = yaml.Unmarshal(content, &settings)
		return content
	}
	read("/etc/cloud/cloud.cfg")
	names, _ := node.Files.ReadDir("/etc/cloud/cloud.cfg.d")
	for _, name := range names {
		if strings.HasSuffix(name, ".cfg") {
			read("/etc/cloud/cloud.cfg.d/" + name)
		}
	}
	// Without custom data, cloud-init reads Azure's user data instead. A NodeConfig leaves this file empty.
	var given map[string]any
	if _ = yaml.Unmarshal(read(cloudInitInstance+"/cloud-config.txt"), &given); len(given) > 0 {
		work = "the VM's #cloud-config"
	}
	return settings, work
}

// Most images run these in the network stage, but not all.
var earlyModule = regexp.MustCompile(`\b(mounts|disk[-_]setup|(set|update)[-_]hostname)\b`)

func (c cloudConfig) lateWork() string {
	switch module := earlyModule.FindString(fmt.Sprint(c.ConfigModules, c.FinalModules)); {
	case module != "":
		return "its module " + module
	case len(c.Commands) > 0 || len(c.Packages) > 0 || c.Upgrade || c.PowerState != nil:
		return "the commands, packages or power_state in /etc/cloud"
	}
	return ""
}

func scriptsToRun(node host.View) string {
	const image = "/var/lib/cloud/scripts/per-"
	for _, dir := range []string{cloudInitInstance + "/scripts", image + "once", image + "instance", image + "boot"} {
		if names, _ := node.Files.ReadDir(dir); len(names) > 0 {
			return "the scripts in " + dir
		}
	}
	return ""
}
