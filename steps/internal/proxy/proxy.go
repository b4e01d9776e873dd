// Package proxy gives the agent and the node's services the same HTTP proxy and exemptions.
package proxy

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
)

// File holds the services' variables, for root alone. Any user could read the password in a unit's Environment=.
const File = "/etc/default/azure-node-agent-proxy"

// Settings says which requests go through which proxy.
type Settings struct {
	// HTTP and HTTPS are URLs from ParseURL, or empty. They may hold a password.
	HTTP, HTTPS string
	direct      []string
}

// New returns settings that exempt loopback, IMDS, the wire server and noProxy.
func New(noProxy []string) Settings {
	s := Settings{direct: []string{"localhost", "127.0.0.1", "::1", "169.254.169.254", "168.63.129.16"}}
	for _, list := range noProxy {
		s.add(list)
	}
	return s
}

func (s *Settings) add(list string) {
	for host := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		if !slices.Contains(s.direct, host) {
			s.direct = append(slices.Clip(s.direct), host)
		}
	}
}

// Exempt adds the host of a URL, if it has one, to those that are reached directly.
func (s *Settings) Exempt(address string) {
	if u, err := url.Parse(address); err == nil {
		s.add(u.Hostname())
	}
}

// OrEnvironment takes the proxy from this process's environment if the settings have none.
func (s Settings) OrEnvironment() Settings {
	if s.HTTP == "" && s.HTTPS == "" {
		inherited := httpproxy.FromEnvironment()
		s.HTTP, s.HTTPS = inherited.HTTPProxy, inherited.HTTPSProxy
		s.add(inherited.NoProxy)
	}
	return s
}

// Func is for http.Transport. It decides as Go programs do that are given Variables.
func (s Settings) Func() func(*http.Request) (*url.URL, error) {
	choose := (&httpproxy.Config{HTTPProxy: s.HTTP, HTTPSProxy: s.HTTPS, NoProxy: strings.Join(s.direct, ",")}).ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return choose(request.URL) }
}

// Proxies reports whether an https request to the address goes through the proxy.
func (s Settings) Proxies(address netip.Addr) bool {
	via, _ := s.Func()(&http.Request{URL: &url.URL{Scheme: "https", Host: netip.AddrPortFrom(address, 443).String()}})
	return via != nil
}

// Variables returns the environment for a service, in both letter cases since programs differ.
func (s Settings) Variables() map[string]string {
	variables := map[string]string{}
	for name, value := range map[string]string{
		"HTTP_PROXY": s.HTTP, "HTTPS_PROXY": s.HTTPS, "NO_PROXY": strings.Join(s.direct, ","),
	} {
		if value != "" {
			variables[name], variables[strings.ToLower(name)] = value, value
		}
	}
	return variables
}

// ParseURL checks a proxy's URL, and makes secret.Redact hide its password.
func ParseURL(content []byte) (string, error) {
	content, err := plaintext.Decode(content)
	if err != nil {
		return "", err
	}
	address := strings.TrimSpace(string(content))
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(address, "?# ") ||
		!slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) {
		// url's own error quotes the password.
		return "", errors.New("must be a URL such as http://proxy.example.com:3128, " +
			"with any user and password percent-encoded")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		secret.New(password)
		secret.New(address)
	}
	return address, nil
}

var userInfo = regexp.MustCompile(`=.*@`)

// Show returns an environment file without the users and passwords of its URLs.
func Show(content []byte) string {
	return userInfo.ReplaceAllLiteralString(string(content), `="`+secret.Mask+"@")
}
