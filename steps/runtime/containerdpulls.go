package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/runtime/containerd"
	"azure-node-agent/steps/runtime/cri"
	"azure-node-agent/steps/step"
)

const (
	sandboxTimeout = 45 * time.Second
	probeTimeout   = 3 * time.Second
	// probeImage is in no registry, so asking for it downloads nothing.
	probeImage = "/azure-node-agent/missing:probe"
	// probedMirrors bounds the time that the check takes.
	probedMirrors = 5
)

// Containerd passes the failures of a pull on as text.
var (
	unresolved  = regexp.MustCompile(`\blookup \S+`)
	unreachable = regexp.MustCompile(`dial tcp|connection (refused|reset)|i/o timeout|handshake timeout|\bEOF\b|` +
		`deadline exceeded|context canceled|\b(429 Too Many|50\d [A-Z])|Bad Gateway|Service Unavailable|Gateway Timeout`)
	untrusted = regexp.MustCompile(`x509: [^"\\]*|server gave HTTP response to HTTPS client`)
	refused   = regexp.MustCompile(`401 Unauthorized|403 Forbidden|access denied|failed to authorize`)
	hostTried = regexp.MustCompile(`trying next host|fetch failed`)
)

// checkSandbox starts what every pod starts with.
func (s *Steps) checkSandbox(ctx context.Context) error {
	running, err := s.running(ctx)
	if err != nil {
		return err
	}
	cgroup := "/"
	if running.Driver() == containerd.Systemd {
		cgroup = "system.slice"
	}
	ctx, cancel := context.WithTimeout(ctx, sandboxTimeout)
	defer cancel()
	err = s.cri().TrySandbox(ctx, cgroup)
	if err == nil {
		return nil
	}
	if _, answered := errors.AsType[*cri.Error](err); !answered || s.isRegistryAway(err.Error()) && !s.needsStatedImage() {
		return resource.Unchecked("a pod's sandbox, or the registry of its image, is out of reach: %w", err)
	}
	err = s.containerdFault(fmt.Errorf("no pod can start: %w", err))
	if strings.Contains(err.Error(), "failed to pull") && !unresolved.MatchString(err.Error()) {
		// The registry has answered, and would say the same again.
		return retry.Stop(err)
	}
	return err
}

// isRegistryAway does not excuse a name in the config that does not exist, since that is how a typo in it shows.
func (s *Steps) isRegistryAway(failure string) bool {
	if unresolved.MatchString(failure) {
		name, _, _ := strings.Cut(s.Config.Containerd.SandboxImage, "/")
		name, _, _ = strings.Cut(name, ":")
		return name == "" || !strings.Contains(failure, "lookup "+name) || !strings.Contains(failure, "no such host")
	}
	return strings.Contains(failure, "pull") && unreachable.MatchString(failure)
}

// needsStatedImage reports whether a node that has run pods is to use the config's image. If that has
// to be pulled it is new, and without it no pod starts, whatever keeps it away.
func (s *Steps) needsStatedImage() bool {
	installed, _ := facts.Installed(s.Host)
	pods, _ := s.podFolders(installed)
	return s.Config.Containerd.SandboxImage != "" && len(pods) > 0 && s.Host.Wrote(s.Paths.KubeletConfig)
}

// checkMirrors tries each registry's first mirror, and each mirror once.
func (s *Steps) checkMirrors(ctx context.Context) error {
	registries, tried := s.Config.Containerd.Registries, map[string]bool{}
	var unchecked error
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		mirrors := registries[name].Mirrors
		if len(mirrors) == 0 || tried[mirrors[0]] || len(tried) == probedMirrors {
			continue
		}
		tried[mirrors[0]] = true
		if err := s.checkMirror(ctx, name, mirrors[0]); errors.Is(err, resource.ErrUnchecked) {
			unchecked = err
		} else if err != nil {
			return err
		}
	}
	if len(tried) == 0 {
		return resource.ErrNotApplicable
	}
	return unchecked
}

// checkMirror has containerd look for an image, and reads in its log which host it asked first.
func (s *Steps) checkMirror(ctx context.Context, registry, mirror string) error {
	address, err := url.Parse(mirror)
	if err == nil {
		_, err = s.running(ctx)
	}
	if err != nil {
		return err
	}
	began := time.Now()
	pullCtx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failure := s.cri().Pull(pullCtx, registry+probeImage)
	if failure == nil {
		return resource.Unchecked("a pull from %s succeeds whatever its name", registry)
	}
	// Containerd 1 logs nothing of a host that answers with an error, but the pull's failure names it.
	if said := failure.Error(); strings.Contains(said, "://"+address.Host+"/") ||
		strings.Contains(said, "from host "+address.Host+" ") {
		return s.judgeMirror(address.Host, said)
	}
	// The journal is a moment behind.
	schedule := retry.Schedule{First: 50 * time.Millisecond, Longest: 200 * time.Millisecond, Timeout: time.Second}
	tries, err := retry.Value(ctx, schedule, func(ctx context.Context) ([]string, error) {
		lines, _ := s.Host.Services.Log(ctx, step.ContainerdService, began)
		lines = slices.DeleteFunc(lines, func(line string) bool { return !hostTried.MatchString(line) })
		if len(lines) == 0 {
			return nil, errors.New("containerd's log does not say which host it asked")
		}
		return lines, nil
	})
	if err != nil {
		return resource.Unchecked("the mirror %s: %w", address.Host, err)
	}
	asked := func(host string) int {
		field := regexp.MustCompile(`\bhost"?[=:]"?` + regexp.QuoteMeta(host) + `("|\s|$)`)
		return slices.IndexFunc(tries, field.MatchString)
	}
	// A pull that was cut short, or refused by a host that it does not name, may have asked the mirror.
	_, ended := errors.AsType[*cri.Error](failure)
	ended = ended && !refused.MatchString(failure.Error())
	switch i := asked(address.Host); {
	case i < 0 && ended && asked(containerd.APIHost(registry)) >= 0:
		return fault.New(fault.Runtime, "containerd pulls from %s without asking its mirror %s", registry, address.Host).
			Fix("restart containerd, and look in its log for a fault in hosts.toml")
	case i < 0:
		return resource.Unchecked("containerd does not say whether it asked the mirror %s: %w", address.Host, failure)
	default:
		return s.judgeMirror(address.Host, tries[i])
	}
}

// judgeMirror reads what containerd said of its request to a mirror.
func (s *Steps) judgeMirror(host, said string) error {
	switch {
	case strings.Contains(said, "expired or is not yet valid"):
		return resource.Unchecked("containerd asks the mirror %s, whose certificate is out of date", host)
	case untrusted.MatchString(said):
		return fault.New(fault.Runtime, "containerd cannot use the mirror %s: %s", host, untrusted.FindString(said)).
			Fix("correct its URL, or give %s a ca, in %s", host, s.PlaceOf(fieldContainerd.Child("registries")))
	case refused.MatchString(said):
		return resource.Unchecked("containerd asks the mirror %s, which refuses the login or hides what it lacks", host)
	case unreachable.MatchString(said):
		return resource.Unchecked("containerd asks the mirror %s, which is out of reach", host)
	}
	return nil
}
