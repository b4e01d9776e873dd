package runtime

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/runtime/containerd"
	"azure-node-agent/steps/runtime/cri"
	"azure-node-agent/steps/step"
)

const (
	askTimeout = 10 * time.Second
	// startWait is for a containerd that finds its containers again after a restart.
	startWait = time.Minute
)

func (s *Steps) containerdEffects() []resource.Effect {
	effects := []resource.Effect{
		{Name: "runtime", Check: s.CheckCRI, Wait: 5 * time.Second},
		// No config of the agent's can put an unmanaged kubelet right.
		{Name: "cgroup-driver", Check: s.CheckCgroupDriver, Advisory: s.Config != nil && s.Config.Kubelet.Unmanaged},
		{Name: "containerd-config", Check: s.checkRunningConfig},
		{Name: "containerd-keys", Check: s.checkKeys, Costly: true},
		{Name: "pod-sandbox", Check: s.checkSandbox, Wait: 5 * time.Second, Costly: true},
		{Name: "registry-mirrors", Check: s.checkMirrors, Costly: true},
	}
	for i, effect := range effects {
		effects[i].After = step.Kubelet
		effects[i].Check = func(ctx context.Context) error {
			if s.OtherRuntime() != "" || s.IsWindows() {
				return resource.ErrNotApplicable
			}
			return effect.Check(ctx)
		}
	}
	return effects
}

func (s *Steps) cri() cri.Client {
	socket := strings.TrimPrefix(s.Paths.ContainerdEndpoint, "unix://")
	return cri.Client{Dial: func(ctx context.Context) (net.Conn, error) { return s.Host.Dial(ctx, "unix", socket) }}
}

// criConfig waits for a containerd that is starting. That has no error code of its own.
func (s *Steps) criConfig(ctx context.Context) (string, error) {
	schedule := retry.Schedule{First: 20 * time.Millisecond, Longest: time.Second, Timeout: startWait}
	return retry.Value(ctx, schedule, func(ctx context.Context) (string, error) {
		config, err := s.cri().Config(ctx)
		if err != nil && strings.Contains(err.Error(), "not initialized yet") {
			return "", err
		}
		return config, retry.Stop(err)
	})
}

// CheckCRI sees that containerd serves kubelet, now and after its next start.
func (s *Steps) CheckCRI(ctx context.Context) error {
	config, err := s.configOnDisk()
	if err == nil {
		err = requireCRI(config)
	}
	if err != nil && !errors.Is(err, host.ErrUnavailable) {
		return err
	}
	if s.IsWindows() {
		return s.whyUnserved(ctx, nil)
	}
	switch _, err := s.criConfig(ctx); {
	case cri.IsUnserved(err):
		return s.whyUnserved(ctx, err)
	case err != nil:
		return fault.New(fault.Runtime, "containerd does not answer: %w", err).
			Fix("%s", s.Host.Advice(step.ContainerdService).Restart)
	}
	return nil
}

// checkCRILoaded finds settings with which containerd runs on, but without serving kubelet.
func (s *Steps) checkCRILoaded(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if s.IsWindows() {
		return s.whyUnserved(ctx, nil)
	}
	if _, err := s.cri().Config(ctx); cri.IsUnserved(err) {
		return s.whyUnserved(ctx, err)
	}
	return nil
}

var pluginFailure = regexp.MustCompile(`(?m)^\s*Message:\s*(.+)$`)

// whyUnserved prefers containerd's own reason to what is known, which may be nil.
func (s *Steps) whyUnserved(ctx context.Context, known error) error {
	if ctr := s.Host.FindProgram("ctr"); ctr != "" {
		listing, _ := command.Run(ctx, askTimeout, []string{ctr, "plugins", "ls", "--detailed", "id==cri"})
		if failure := pluginFailure.FindStringSubmatch(listing); failure != nil {
			known = errors.New(strings.TrimSpace(failure[1]))
		}
	}
	if known == nil {
		return nil
	}
	return s.containerdFault(fmt.Errorf("containerd's CRI plugin did not load: %w", known))
}

// running leaves a containerd that does not answer for CheckCRI to report.
func (s *Steps) running(ctx context.Context) (containerd.Running, error) {
	status, err := s.criConfig(ctx)
	running, parseErr := containerd.ParseRunning(status)
	if err = cmp.Or(err, parseErr); err != nil {
		return running, resource.Unchecked("%w", err)
	}
	return running, nil
}

// configInUse is the file that containerd reads when it next starts.
func (s *Steps) configInUse(at containerdPlaces) string {
	if s.Host.Exists(containerd.DropIn) {
		return at.target
	}
	return at.source
}

// configOnDisk returns host.ErrUnavailable for a folder that has none.
func (s *Steps) configOnDisk() (containerd.Config, error) {
	at := s.findContainerd()
	path, err := s.Host.Find(s.configInUse(at))
	if errors.Is(err, host.ErrUnavailable) {
		return containerd.Config{}, err
	}
	content, err := s.Host.ReadIfPresent(path)
	if err != nil {
		return containerd.Config{}, unreadableConfig(err)
	}
	config, err := containerd.Load(s.Host.Files, at.program, path, content)
	if err != nil {
		return config, unreadableConfig(err)
	}
	return config, nil
}

// CheckCgroupDriver holds kubelet's driver against containerd's, now and after its next start.
func (s *Steps) CheckCgroupDriver(ctx context.Context) error {
	installed, err := facts.Installed(s.Host)
	flags := installed.Config.Kubelet.Flags
	if err != nil || installed.OtherRuntime() != "" || flags["--config"]+flags["--cgroup-driver"] == "" {
		return resource.ErrNotApplicable
	}
	ours := KubeletDriver(installed)
	differ := func(theirs string) *fault.Error {
		return fault.New(fault.Runtime,
			"kubelet's cgroup driver is %s but containerd's is %s, so pods keep restarting", ours, theirs)
	}
	config, err := s.configOnDisk()
	if err != nil {
		return resource.Unchecked("%w", err)
	}
	if next, known := config.Driver(); known && next.Name != ours {
		return differ(next.Name).Fix("run `agent run`, or set SystemdCgroup = %t in %s and restart containerd",
			ours == containerd.Systemd, next.File)
	}
	switch running, err := s.running(ctx); {
	case errors.Is(err, host.ErrUnavailable):
		return nil
	case err != nil:
		return err
	case running.Driver() != ours:
		return differ(running.Driver()).Fix("restart containerd; if that does not help, set containerd.configFile")
	}
	return nil
}

// checkRunningConfig sees that containerd was started with the agent's file, and says what the config says.
func (s *Steps) checkRunningConfig(ctx context.Context) error {
	if !s.changesContainerd() {
		return resource.ErrNotApplicable
	}
	running, err := s.running(ctx)
	if err != nil {
		return err
	}
	status, _ := s.Host.Services.Status(ctx, step.ContainerdService)
	args, _ := s.Host.Files.ReadFile(fmt.Sprintf("/proc/%d/cmdline", status.PID))
	_, read := containerd.ConfigFlag(strings.Split(string(args), "\x00"))
	if meant := s.configInUse(s.findContainerd()); read != "" && !s.sameContent(read, meant) {
		return fault.New(fault.Runtime, "containerd runs with %s, and does not read %s", read, meant).
			Fix("restart containerd; if that does not help, correct its unit or containerd.configFile")
	}
	if err := running.Contradicts(s.statedSettings()); err != nil {
		return fault.New(fault.Runtime, "%w", err).Fix("run `agent run`; if that changes nothing, restart containerd")
	}
	return nil
}

// sameContent holds for a link, and for a copy that a unit makes.
func (s *Steps) sameContent(a, b string) bool {
	first, _ := s.Host.Files.ReadFile(a)
	second, _ := s.Host.Files.ReadFile(b)
	return bytes.Equal(first, second)
}

// checkKeys repeats the try that came before the file was written, since containerd may have been upgraded.
func (s *Steps) checkKeys(ctx context.Context) error {
	if len(s.Config.Containerd.Config) == 0 {
		return resource.ErrNotApplicable
	}
	config, err := s.configOnDisk()
	if err != nil || s.findContainerd().program == "" {
		return resource.Unchecked("there is no containerd to ask, or no config to ask about")
	}
	if err := config.Ignored(ctx, s.statedSettings()); err != nil {
		return s.containerdFault(err)
	}
	return nil
}
