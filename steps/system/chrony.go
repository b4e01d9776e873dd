package system

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const (
	hypervClock     = "/dev/ptp_hyperv"
	hypervClockRule = "/etc/udev/rules.d/99-azure-node-agent-ptp.rules"
	// A VM that the host has paused wakes far behind, and slewing would take hours.
	alwaysStep = "makestep 1.0 -1"
)

var (
	makestepLine = regexp.MustCompile(`(?mi)^[ \t]*makestep\b[^\r\n]*`)
	refclockLine = regexp.MustCompile(`(?mi)^[ \t]*refclock\s+PHC\b`)
)

func (s *Steps) Chrony() step.Step {
	return step.Step{
		Name:    "chrony",
		Summary: "Keep time with chrony and the Hyper-V clock",
		Needs:   []string{step.Files},
		Only:    step.OnLinux,
		Plan:    s.planChrony,
	}
}

func (s *Steps) planChrony(_ context.Context) (resource.Plan, error) {
	if !s.Config.Host.Chrony {
		return resource.Skip("host.chrony is not set"), nil
	}
	units := s.installedUnits("chrony.service", "chronyd.service")
	path, missing := s.Host.Find("/etc/chrony/chrony.conf", "/etc/chrony.conf")
	if len(units) == 0 || missing != nil {
		return resource.Skip("the image has no chrony"), nil //nolint:nilerr // That is no failure.
	}
	content, err := s.Host.Files.ReadFile(path)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	// Chrony will not start with a clock that is missing.
	hasClock := s.hasHypervClock()
	if hasClock {
		plan.Add(step.SettingsFile(hypervClockRule, `SUBSYSTEM=="ptp", ATTR{clock_name}=="hyperv", SYMLINK+="ptp_hyperv"`))
	} else {
		plan.Reason = "this machine has no Hyper-V clock"
	}
	if hasClock && !s.Host.Exists(hypervClock) {
		plan.Add(
			step.ToolAction("reload udev's rules", "udevadm", "control", "--reload"),
			step.ToolAction("name the Hyper-V clock", "udevadm", "trigger", "--subsystem-match=ptp", "--action=add"),
			step.ToolAction("wait for udev", "udevadm", "settle", "--exit-if-exists="+hypervClock),
		)
	}
	// The image's file sets makestep after any folder that it includes, so a drop-in would lose.
	plan.Add(
		resource.File{Path: path, Content: tuneChrony(content, hasClock), Mode: 0o644, Restarts: units[:1]},
		resource.Service{Name: units[0]},
	)
	return plan, nil
}

func (s *Steps) hasHypervClock() bool {
	clocks, _ := s.Host.Files.ReadDir("/sys/class/ptp")
	return slices.ContainsFunc(clocks, func(clock string) bool {
		name, _ := s.Host.Files.ReadFile("/sys/class/ptp/" + clock + "/clock_name")
		return strings.TrimSpace(string(name)) == "hyperv"
	})
}

// tuneChrony changes nothing in its own result.
func tuneChrony(content []byte, hasClock bool) []byte {
	if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		content = append(content, '\n')
	}
	if !makestepLine.Match(content) {
		content = append(content, alwaysStep+"\n"...)
	}
	if hasClock && !refclockLine.Match(content) {
		content = append(content, "refclock PHC "+hypervClock+" poll 3 dpoll -2 offset 0\n"...)
	}
	return makestepLine.ReplaceAll(content, []byte(alwaysStep))
}
