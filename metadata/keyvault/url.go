package keyvault

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// secretURL names a secret, in lower case since Key Vault ignores case.
type secretURL struct {
	// Host is host or host:port. Port 443 is left out.
	Host string
	Name string
	// Version is empty for the current one.
	Version string
}

func (u secretURL) String() string {
	return strings.TrimSuffix("https://"+u.Host+"/secrets/"+u.Name+"/"+u.Version, "/")
}

// parseURL checks the form of a secret's URL and sends nothing. Its errors do
// not repeat the text, which may be a secret pasted in the wrong place.
func parseURL(text string) (secretURL, error) {
	invalid := func(reason string) (secretURL, error) {
		return secretURL{}, errors.New("the Key Vault URL " + reason +
			"; use https://VAULT.vault.azure.net/secrets/NAME[/VERSION]")
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSpace(text)))
	switch {
	case err != nil || !validHost(u):
		return invalid("has no valid host")
	case u.Scheme != "https":
		return invalid("must start with https://")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return invalid("must have no user, query or fragment")
	}
	collection, rest, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	name, version, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
	switch {
	case collection == "certificates":
		return invalid("names a certificate, which is read through the secret of the same name")
	case collection != "secrets" || name == "":
		return invalid("names no secret")
	case len(name) > 127 || strings.Trim(name, alphanumeric+"-") != "":
		return invalid("needs a secret name of at most 127 letters, digits and hyphens")
	case strings.Trim(version, alphanumeric) != "":
		return invalid("needs a version of letters and digits")
	}
	return secretURL{Host: strings.TrimSuffix(u.Host, ":443"), Name: name, Version: version}, nil
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"

func validHost(u *url.URL) bool {
	if port, err := strconv.ParseUint(u.Port(), 10, 16); (err != nil || port == 0) && u.Port() != "" {
		return false
	}
	if strings.HasSuffix(u.Host, ":") {
		return false
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil {
		return address.Zone() == ""
	}
	return u.Hostname() != "" && strings.Trim(u.Hostname(), alphanumeric+"-._") == ""
}

func parseAllowedHosts(entries []string) (allowed []*url.URL, _ error) {
	for _, entry := range entries {
		host := strings.ToLower(entry)
		if address, err := netip.ParseAddr(host); err == nil && address.Is6() {
			host = "[" + host + "]"
		}
		u, err := url.Parse("https://" + host)
		if err != nil || u.Host != host || !validHost(u) {
			return nil, fmt.Errorf("the allowed Key Vault host %q must be host or host:port, "+
				"with no scheme, path or wildcard", entry)
		}
		allowed = append(allowed, u)
	}
	return allowed, nil
}

// isAt reports whether the secret is at an allowed host. One without a port stands for any.
func (u secretURL) isAt(allowed *url.URL) bool {
	samePort := allowed.Port() == "" || strings.TrimSuffix(allowed.Host, ":443") == u.Host
	return allowed.Hostname() == (&url.URL{Host: u.Host}).Hostname() && samePort
}
