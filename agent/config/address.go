package config

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var absolutePath = regexp.MustCompile(`^(/|\\\\|[A-Za-z]:[\\/])`)

// IsAbsolute reports whether path is absolute on Linux or on Windows. A config may be for another
// OS than the one that reads it.
func IsAbsolute(path string) bool { return absolutePath.MatchString(path) }

func parseIP(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip.Unmap(), err == nil && ip.Zone() == ""
}

// parseURL returns nil unless text has a valid host and port, and no query or fragment.
func parseURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || !isHost(u.Hostname()) || u.Port() != "" && !isPort(u.Port()) || strings.ContainsAny(text, "?#") {
		return nil
	}
	return u
}

// isURL reports whether text is a URL with one of the schemes, and no user.
func isURL(text string, schemes ...string) bool {
	u := parseURL(text)
	return u != nil && u.User == nil && slices.Contains(schemes, u.Scheme)
}

// isAuthority reports whether text is host or host:port.
func isAuthority(text string) bool {
	u := parseURL("https://" + text)
	return u != nil && u.Host == text
}

func isHost(host string) bool {
	// Resolvers take upper case, underscores and a final dot.
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(host, ".")), "_", "x")
	return net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(name)) == 0
}

func isPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}
