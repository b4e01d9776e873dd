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

func isIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

func isCIDR(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err == nil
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

func isHTTPS(text string) bool { return isURL(text, "https") }

func isOrigin(text string) bool {
	return isURL(text, "http", "https") && strings.Trim(parseURL(text).Path, "/") == ""
}

func isProxy(text string) bool {
	u := parseURL(text)
	return u != nil && slices.Contains([]string{"http", "https", "socks5"}, u.Scheme)
}

func isHostPort(text string) bool {
	host, port, err := net.SplitHostPort(text)
	return err == nil && isHost(host) && isPort(port)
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
