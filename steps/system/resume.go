package system

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

var lostAtReboot = regexp.MustCompile(`^/(run|var/run|tmp|dev/shm)/`)

// planResume saves what this run was given, wherever it came from, and has the next boot run it.
func (s *Steps) planResume(ctx context.Context, plan *resource.Plan) error {
	cfg, err := s.configToResume(ctx)
	if err != nil {
		return err
	}
	dir := s.Paths.StateDir + "/resume"
	save := func(name string, content []byte) {
		plan.Add(resource.File{Path: dir + "/" + name, Content: content, Mode: 0o600})
	}
	moved := map[string]string{}
	for _, path := range cfg.ReferencedFiles() {
		if content, err := s.Host.ReadReferenced(path); lostAtReboot.MatchString(path) && err == nil && moved[path] == "" {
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
	for i, argument := range s.RunFlags {
		name := fmt.Sprint("AGENT_ARGUMENT_", i)
		variables[name], words = argument, append(words, " ${"+name+"}")
	}
	save("environment", host.EnvironmentFile(variables))
	plan.Add(
		// The run prunes this file, and systemd's next reload forgets what it said. So the unit
		// relies on neither a oneshot's lack of a time-out nor a RuntimeDirectory.
		step.SettingsFile(host.UnitDir+"/"+resumeService+".service",
			"[Unit]", "Description=Resume provisioning after the reboot", "Wants=network-online.target",
			"After=network-online.target", "",
			"[Service]", "EnvironmentFile="+dir+"/environment",
			"ExecStartPre=/bin/mkdir -p -m 0700 "+resumeCopyDir, "ExecStartPre=/bin/cp -RT "+dir+" "+resumeCopyDir,
			fmt.Sprintf(`ExecStart=/bin/sh -c 'trap "rm -r %[1]s" EXIT; "$$@"' sh %[2]q run --config %[1]s/config.yaml%[3]s`,
				resumeCopyDir, step.EscapeSpecifiers(binary), strings.Join(words, "")),
			"StandardError=journal+console"),
		// A drop-in enables the unit without starting it now, and is pruned like any file.
		step.SettingsFile(host.UnitDir+"/multi-user.target.d/"+resumeService+".conf", "[Unit]",
			"Wants="+resumeService+".service"),
	)
	return nil
}

// configToResume allows no second reboot, and holds no cloud credential that the node is not to have.
func (s *Steps) configToResume(ctx context.Context) (*config.NodeConfig, error) {
	cfg := *s.Config
	cfg.Host.Reboot = config.RebootIgnore
	wanted, _ := s.WantsAzureJSON()
	if wanted && cfg.CloudProvider.Write != config.WriteWithoutCredentials {
		if configType, err := s.CloudConfigType(ctx); err != nil || configType != cloudconfig.TypeSecret {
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
	for _, name := range []string{
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
	} {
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
				const flaw = "%s is not text, so it cannot be kept across the reboot; use {file: PATH}"
				return nil, config.Findings{cfg.Errorf(reference.Field, flaw, reference.Value)}.Err()
			}
			variables[reference.Value.Env] = string(content)
		}
	}
	return variables, nil
}
