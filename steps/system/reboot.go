package system

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const (
	rebootFlag    = "/var/run/reboot-required"
	rebootUnit    = "azure-node-agent-reboot"
	resumeService = "azure-node-agent-resume"
	resumeUnit    = host.UnitDir + "/" + resumeService + ".service"
)

func (s *Steps) Reboot() step.Step {
	return step.Step{
		Name:    step.Reboot,
		Summary: "Hold kubelet back until a pending reboot is over",
		Needs:   []string{step.Files},
		// An enabled kubelet that keeps retrying would start as soon as it had its config.
		Before: []string{step.KubeletConfig, step.Kubelet},
		Only:   step.OnLinux,
		Plan:   s.planReboot,
	}
}

func (s *Steps) planReboot(ctx context.Context) (resource.Plan, error) {
	mode := s.Config.Host.Reboot
	switch {
	case !s.Host.Exists(rebootFlag):
		return resource.Skip("no reboot is pending"), nil
	case mode == config.RebootIgnore:
		return resource.Skip("a reboot is pending, but host.reboot is ignore"), nil
	case s.hasRebooted():
		return resource.Skip("a reboot is pending, but the agent has waited for one already"), nil
	case s.kubeletHasRun(ctx):
		return resource.Skip("a reboot is pending, but kubelet has run here, and the agent never reboots such a node"), nil
	}
	plan := resource.Plan{
		Hold: "until the pending reboot", Reason: rebootFlag + " exists: provisioning resumes after the next reboot",
	}
	if err := s.addResume(&plan); err != nil || mode == config.RebootHold {
		return plan, err
	}
	plan.Reason = rebootFlag + " exists: the node reboots in a minute, and provisioning then resumes"
	// The minute lets cloud-init or a VM extension report this run's end. The timer has no
	// [Install] section, so it does not outlive the boot.
	timer := step.SettingsFile(host.UnitDir+"/"+rebootUnit+".timer", "[Timer]", "OnActiveSec=1min", "OnUnitActiveSec=1min",
		"AccuracySec=1s")
	service := step.SettingsFile(host.UnitDir+"/"+rebootUnit+".service",
		"[Unit]", "Description=Reboot before kubelet's first start", "After=cloud-final.service",
		// A later run that lifts the hold prunes the timer's file, which calls the reboot off.
		"ConditionPathExists="+timer.Path, "ConditionPathExists=!"+step.EscapeSpecifiers(s.kubeletPodsDir()), "",
		"[Service]", "Type=oneshot", "ExecStart=/bin/systemctl --no-block reboot")
	plan.Add(service, timer, resource.Service{Name: rebootUnit + ".timer"})
	return plan, nil
}

// addResume has the next boot repeat this run from the record, whether or not there is a daemon.
func (s *Steps) addResume(plan *resource.Plan) error {
	binary, err := os.Executable()
	plan.Add(
		// The run prunes this file, and systemd's next reload forgets what it said. So the unit
		// does not rely on a oneshot's lack of a time-out.
		step.SettingsFile(resumeUnit, s.heldInThisBoot(),
			"[Unit]", "Description=Resume provisioning after the reboot", "Wants=network-online.target",
			"After=network-online.target", "",
			"[Service]", fmt.Sprintf("ExecStart=%q run --resume", step.EscapeSpecifiers(binary)),
			"StandardError=journal+console"),
		// A drop-in enables the unit without starting it now, and is pruned like any file.
		step.SettingsFile(host.UnitDir+"/multi-user.target.d/"+resumeService+".conf", "[Unit]",
			"Wants="+resumeService+".service"),
	)
	return err
}

const heldInBoot = "# Held in boot "

func (s *Steps) heldInThisBoot() string { return heldInBoot + s.Host.BootID() + "." }

// hasRebooted keeps an image that asks for a reboot at every boot from never becoming a node.
func (s *Steps) hasRebooted() bool {
	unit, _ := s.Host.Files.ReadFile(resumeUnit)
	return bytes.Contains(unit, []byte(heldInBoot)) && !bytes.Contains(unit, []byte(s.heldInThisBoot()))
}

// kubeletPodsDir is made by a kubelet that starts, and not by one that dies for want of a config.
func (s *Steps) kubeletPodsDir() string {
	root, _ := s.KubeletSetting("root-dir", "")
	return cmp.Or(root, "/var/lib/kubelet") + "/pods"
}

// kubeletHasRun also asks systemd, for a kubelet whose folder the config does not tell.
func (s *Steps) kubeletHasRun(ctx context.Context) bool {
	if s.Host.Exists(s.kubeletPodsDir()) {
		return true
	}
	status, err := s.Host.Services.Status(ctx, step.KubeletService)
	return err != nil && !errors.Is(err, host.ErrUnavailable) ||
		status.Running && time.Since(status.Since) > 30*time.Second
}
