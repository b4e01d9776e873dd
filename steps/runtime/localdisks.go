package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/runtime/localdisks"
	"azure-node-agent/steps/step"
)

const (
	stepLocalDisks = "local-disks"
	disksService   = "azure-node-agent-disks"
)

func (s *Steps) LocalDisks() step.Step {
	return step.Step{
		Name:    stepLocalDisks,
		Summary: "Keep images and pods' data on the VM's local disks",
		Needs:   []string{step.Preflight},
		// Nothing may be writing in kubelet's folder while it moves.
		Before:   []string{step.Files, step.AzureJSON, "discovery", step.Certificates},
		Only:     step.OnLinux,
		Plan:     s.planLocalDisks,
		Validate: s.validateLocalDisks,
		// A size without a local disk, or a node with pods, works on with its OS disk.
		Effects: []resource.Effect{{Name: stepLocalDisks, Check: s.checkLocalDisks, After: step.Containerd, Advisory: true}},
	}
}

func (s *Steps) planLocalDisks(ctx context.Context) (resource.Plan, error) {
	uses := s.Config.LocalDisks.Use
	if len(uses) == 0 {
		return resource.Skip("localDisks.use is not set"), nil
	}
	binary, err := s.Host.AgentProgram()
	if err != nil {
		return resource.Plan{}, fault.New(fault.LocalDisks, "the disks could not be mounted at the next boot: %w", err).
			Fix("install the agent where only root can write, such as /usr/bin")
	}
	now, err := localdisks.Look(s.Host)
	if err != nil {
		return resource.Plan{}, err
	}
	// No file restarts a service: a change of the uses waits for the next boot.
	plan := resource.Want(disksUnit(binary, uses))
	services := localdisks.Services(uses)
	for _, service := range services {
		plan.Add(step.SettingsFile(host.UnitDir+"/"+service+".service.d/70-"+disksService+".conf",
			"[Unit]", "Requires="+disksService+".service", "After="+disksService+".service"))
	}
	if status, err := s.Host.Services.Status(ctx, disksService); err == nil && !status.Running && !now.InUse(uses) {
		// Their own steps start them again.
		for _, service := range services {
			plan.Add(resource.Service{Name: service, State: resource.Stopped})
		}
	}
	plan.Add(resource.Service{Name: disksService, Code: fault.LocalDisks})
	return plan, nil
}

// disksUnit has no [Install] section: whatever starts containerd or kubelet starts it first.
func disksUnit(binary string, uses []config.DiskUse) resource.File {
	command := "ExecStart=" + host.UnitArgument(binary) + " local-disks"
	for _, use := range slices.Compact(slices.Sorted(slices.Values(uses))) {
		command += " " + string(use)
	}
	return step.SettingsFile(host.UnitDir+"/"+disksService+".service",
		"[Unit]", "Description=Mount containerd's and kubelet's folders from the local disks",
		"# These may set the same disks up.",
		"After=cloud-init.service cloud-init-network.service azure-ephemeral-disk-setup.service",
		"Before=azure-node-agent.service azure-node-agent-resume.service",
		"# If the agent is removed, the node goes on with its OS disk.",
		"ConditionFileIsExecutable="+step.EscapeSpecifiers(binary), "",
		"[Service]", "Type=oneshot", "RemainAfterExit=yes", command, "StandardError=journal+console")
}

func (s *Steps) checkLocalDisks(ctx context.Context) error {
	uses := s.Config.LocalDisks.Use
	if len(uses) == 0 {
		return resource.ErrNotApplicable
	}
	now, err := localdisks.Look(s.Host)
	if err != nil {
		return resource.Unchecked("%w", err)
	}
	if unmoved := now.Unmoved(uses); len(unmoved) > 0 {
		note, _ := s.Host.Files.ReadFile(localdisks.NoteFile)
		why, remedy := cmp.Or(string(note), localdisks.NextBoot), "drain the node, and reboot it"
		if why != localdisks.NextBoot {
			remedy = "choose a size with a free local disk, or remove localDisks.use"
		}
		return fault.New(fault.LocalDisks, "the OS disk holds %s: %s", strings.Join(unmoved, ", "), why).Fix("%s", remedy)
	}
	if !slices.Contains(uses, config.UseContainerd) {
		return nil
	}
	var running struct{ ContainerdRootDir string }
	if status, err := s.criConfig(ctx); err != nil || json.Unmarshal([]byte(status), &running) != nil {
		return resource.Unchecked("containerd does not say where its data is")
	}
	if root := running.ContainerdRootDir; root != "" && path.Clean(root) != localdisks.ContainerdDir {
		return fault.New(fault.LocalDisks, "containerd keeps its data in %s, and not in %s", root, localdisks.ContainerdDir).
			Fix("take root out of its config in the image, or containerd out of localDisks.use")
	}
	return nil
}

// validateLocalDisks refuses settings with which the data would stay on the OS disk unnoticed.
func (s *Steps) validateLocalDisks(found *step.Findings) {
	uses, at := s.Config.LocalDisks.Use, config.Field{"localDisks", "use"}
	requireUsual := func(use config.DiskUse, setting config.Field, value, usual string) {
		if i := slices.Index(uses, use); i >= 0 && value != "" && path.Clean(value) != usual {
			found.Errorf(at.Index(i), "moves %s, but %s is %s; remove one of the two", usual, setting, value)
		}
	}
	rootDir, setting := s.KubeletSetting("root-dir", "")
	requireUsual(config.UsePods, setting, rootDir, host.KubeletDir)
	logs, setting := s.KubeletSetting("", "podLogsDir")
	requireUsual(config.UsePods, setting, logs, "/var/log/pods")
	root, _ := s.Config.Containerd.Config["root"].(string)
	requireUsual(config.UseContainerd, fieldContainerd.Child("config", "root"), root, localdisks.ContainerdDir)
	if i := slices.Index(uses, config.UseContainerd); i >= 0 && s.OtherRuntime() != "" {
		found.Errorf(at.Index(i), "has no effect, because kubelet uses %s", s.OtherRuntime())
	}
}
