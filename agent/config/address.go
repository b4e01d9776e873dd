package config

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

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

func isHost(host string) bool {
	// Resolvers take upper case, underscores and a final dot.
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(host, ".")), "_", "x")
	return net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(name)) == 0
}

func isPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}
