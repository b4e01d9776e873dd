package steps

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubelet"
)

const (
	stepReboot    = "reboot"
	rebootFlag    = "/var/run/reboot-required"
	rebootUnit    = "azure-node-agent-reboot"
	resumeService = "azure-node-agent-resume"
	// The resumed run reads a copy in memory, because it prunes the saved files as it goes.
	resumeCopyDir = "/run/" + resumeService
)

func rebootStep() step {
	return step{
		name:    stepReboot,
		summary: "Hold kubelet back until a pending reboot is over",
		needs:   []string{stepFiles},
		// An enabled kubelet that keeps retrying would start as soon as it had its config.
		before: []string{stepKubeletConfig, stepKubelet},
		plan:   onLinux(planReboot),
	}
}

func planReboot(ctx context.Context, in *inputs) (resource.Plan, error) {
	mode := in.Config.Host.Reboot
	switch {
	case !in.Host.Exists(rebootFlag):
		return resource.Skip("no reboot is pending"), nil
	case mode == config.RebootIgnore:
		return resource.Skip("a reboot is pending, but host.reboot is ignore"), nil
	case in.kubeletHasRun(ctx):
		return resource.Skip("a reboot is pending, but kubelet has run here, and the agent never reboots such a node"), nil
	}
	plan := resource.Plan{Hold: "until the pending reboot", Reason: rebootFlag + " exists: provisioning resumes after the next reboot"}
	if err := in.planResume(ctx, &plan); err != nil || mode == config.RebootHold {
		return plan, err
	}
	plan.Reason = rebootFlag + " exists: the node reboots in a minute, and provisioning then resumes"
	// The minute lets cloud-init or a VM extension report this run's end. The timer has no
	// [Install] section, so it does not outlive the boot.
	timer := settingsFile(host.UnitDir+"/"+rebootUnit+".timer", "[Timer]", "OnActiveSec=1min", "OnUnitActiveSec=1min", "AccuracySec=1s")
	service := settingsFile(host.UnitDir+"/"+rebootUnit+".service",
		"[Unit]", "Description=Reboot before kubelet's first start", "After=cloud-final.service",
		// A later run that lifts the hold prunes the timer's file, which calls the reboot off.
		"ConditionPathExists="+timer.Path, "ConditionPathExists=!"+escapeSpecifiers(in.kubeletPodsDir()), "",
		"[Service]", "Type=oneshot", "ExecStart=/bin/systemctl --no-block reboot")
	plan.Add(service, timer, resource.Service{Name: rebootUnit + ".timer"})
	return plan, nil
}

// kubeletPodsDir is made by a kubelet that starts, and not by one that dies for want of a config.
func (in *inputs) kubeletPodsDir() string {
	root, _ := kubelet.Stated(in.Config, "root-dir", "")
	return cmp.Or(root, "/var/lib/kubelet") + "/pods"
}

// kubeletHasRun also asks systemd, for a kubelet whose folder the config does not tell.
func (in *inputs) kubeletHasRun(ctx context.Context) bool {
	if hasPods := in.Host.Exists(in.kubeletPodsDir()); hasPods || !in.Host.Live() {
		return hasPods
	}
	status, err := in.Host.Services.Status(ctx, kubeletService)
	return err != nil || status.Running && time.Since(status.Since) > 30*time.Second
}

func escapeSpecifiers(text string) string { return strings.ReplaceAll(text, "%", "%%") }

var lostAtReboot = regexp.MustCompile(`^/(run|var/run|tmp|dev/shm)/`)

// planResume saves what this run was given, wherever it came from, and has the next boot run it.
func (in *inputs) planResume(ctx context.Context, plan *resource.Plan) error {
	cfg, err := in.configToResume(ctx)
	if err != nil {
		return err
	}
	dir := in.paths.StateDir + "/resume"
	save := func(name string, content []byte) {
		plan.Add(resource.File{Path: dir + "/" + name, Content: content, Mode: 0o600})
	}
	moved := map[string]string{}
	for _, path := range cfg.ReferencedFiles() {
		if content, err := in.readReferenced(path); lostAtReboot.MatchString(path) && err == nil && moved[path] == "" {
			name := fmt.Sprint("file-", len(moved))
			moved[path] = resumeCopyDir + "/" + name
			save(name, content)
		}
	}
	snapshot, err := cfg.Snapshot(moved)
	if err != nil {
		return err
	}
	save("config.yaml", snapshot)
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	variables, err := environmentToResume(ctx, cfg)
	if err != nil {
		return err
	}
	var words []string
	for i, argument := range in.RunFlags {
		name := fmt.Sprint("AGENT_ARGUMENT_", i)
		variables[name], words = argument, append(words, " ${"+name+"}")
	}
	save("environment", host.EnvironmentFile(variables))
	plan.Add(
		// The run prunes this file, and systemd's next reload forgets what it said. So the unit
		// relies on neither a oneshot's lack of a time-out nor a RuntimeDirectory.
		settingsFile(host.UnitDir+"/"+resumeService+".service",
			"[Unit]", "Description=Resume provisioning after the reboot", "Wants=network-online.target", "After=network-online.target", "",
			"[Service]", "EnvironmentFile="+dir+"/environment",
			"ExecStartPre=/bin/mkdir -p -m 0700 "+resumeCopyDir, "ExecStartPre=/bin/cp -RT "+dir+" "+resumeCopyDir,
			fmt.Sprintf(`ExecStart=/bin/sh -c 'trap "rm -r %[1]s" EXIT; "$$@"' sh %[2]q run --config %[1]s/config.yaml%[3]s`,
				resumeCopyDir, escapeSpecifiers(binary), strings.Join(words, "")),
			"StandardError=journal+console"),
		// A drop-in enables the unit without starting it now, and is pruned like any file.
		settingsFile(host.UnitDir+"/multi-user.target.d/"+resumeService+".conf", "[Unit]", "Wants="+resumeService+".service"),
	)
	return nil
}

// configToResume allows no second reboot, and holds no cloud credential that the node is not to have.
func (in *inputs) configToResume(ctx context.Context) (*config.NodeConfig, error) {
	cfg := *in.Config
	cfg.Host.Reboot = config.RebootIgnore
	wanted, _ := in.wantsAzureJSON()
	if wanted && cfg.CloudProvider.Write != config.WriteWithoutCredentials {
		if configType, err := in.cloudConfigType(ctx); err != nil || configType != cloudconfig.TypeSecret {
			return &cfg, err
		}
	}
	cfg.CloudProvider.ClientCert = config.Value{}
	cfg.CloudProvider.Config = maps.Clone(cfg.CloudProvider.Config)
	maps.DeleteFunc(cfg.CloudProvider.Config, cloudconfig.IsCredential)
	return &cfg, nil
}

// environmentToResume asks the resolver, because a value that was read from aks-engine's variables
// is not always in this process's environment.
func environmentToResume(ctx context.Context, cfg *config.NodeConfig) (map[string]string, error) {
	variables := map[string]string{}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	for _, reference := range cfg.References() {
		if reference.Value.Env == "" {
			continue
		}
		// One that is not set fails the step that needs it, if any does.
		if content, err := (config.Resolver{}).Bytes(ctx, reference.Value); err == nil {
			if !utf8.Valid(content) {
				return nil, config.Findings{cfg.Errorf(reference.Field, "%s is not text, so it cannot be kept across the reboot; use {file: PATH}", reference.Value)}.Err()
			}
			variables[reference.Value.Env] = string(content)
		}
	}
	return variables, nil
}
