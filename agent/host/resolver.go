package host

import (
	"regexp"
	"strings"
)

var resolvedStub = regexp.MustCompile(`(?m)^\s*nameserver\s+127\.0\.0\.53\s*$`)

// UpstreamResolvConf returns systemd-resolved's list of real servers if the machine uses its stub,
// which pods cannot reach. It judges by /etc alone: early in a boot, /run is not filled yet.
func (v View) UpstreamResolvConf() string {
	const path = "/etc/resolv.conf"
	if v.OS != Linux {
		return ""
	}
	info, _ := v.Files.Stat(path)
	content, _ := v.Files.ReadFile(path)
	if strings.Contains(info.Link, "systemd/resolv") || resolvedStub.Match(content) {
		return "/run/systemd/resolve/resolv.conf"
	}
	return ""
}
