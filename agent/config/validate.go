package config

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

func (Role) choices() []string { return []string{string(RoleWorker), string(RoleControlPlane)} }

func (IPFamily) choices() []string { return []string{string(IPv4), string(IPv6)} }

func (WaitFor) choices() []string {
	return []string{string(WaitStarted), string(WaitHealthy), string(WaitRegistered), string(WaitReady)}
}

func (WriteMode) choices() []string {
	return []string{string(WriteAuto), string(WriteAlways), string(WriteNever), string(WriteWithoutCredentials)}
}

func (c *NodeConfig) setDefaults() {
	c.APIVersion, c.Kind = APIVersion, Kind
	c.Role = cmp.Or(c.Role, RoleWorker)
}

func (n *Node) setDefaults() { n.Name = strings.ToLower(n.Name) }

func (k *Kubelet) setDefaults() { k.WaitFor = cmp.Or(k.WaitFor, WaitRegistered) }

func (p *CloudProvider) setDefaults() { p.Write = cmp.Or(p.Write, WriteAuto) }

func (c *NodeConfig) validate(*NodeConfig, Field) Findings {
	found := c.checkWayIn()
	for i, ca := range c.TrustedCAs {
		if !ca.IsSet() {
			found = append(found, c.Errorf(Field{"trustedCAs"}.Index(i), "is empty"))
		}
		found = append(found, checkPEM(c, Field{"trustedCAs"}.Index(i), ca)...)
	}
	if c.SuccessMarker != "" && !absolutePath.MatchString(c.SuccessMarker) {
		found = append(found, c.Errorf(Field{"successMarker"}, "must be an absolute path"))
	}
	for _, r := range c.References() {
		if at, _ := c.origins.nearest(r.Field); at.exposed && r.Value.IsInline() && isSecret(r.tag, r.Value.text()) {
			found = append(found, c.Warnf(r.Field, "is a secret in user data, which any process on the VM can read; use {keyVault: URL}"))
		}
	}
	return found
}

// checkWayIn requires exactly one way for a worker to reach its cluster.
func (c *NodeConfig) checkWayIn() Findings {
	hasCredentials := c.Credentials.ClientCert.IsSet() || c.Credentials.ClientKey.IsSet()
	switch {
	case c.Discovery != nil && hasCredentials:
		return Findings{c.Errorf(Field{"discovery"}, "cannot be used with credentials (%s); keep one", c.Where(Field{"credentials"}))}
	case c.Discovery != nil || c.Role == RoleControlPlane || c.anyUndecodable(Field{"discovery"}, Field{"role"}):
		return nil
	}
	var found Findings
	require := func(isSet bool, field Field) {
		switch {
		case isSet:
		case c.origins.incomplete:
			found = append(found, c.Warnf(field, "is not known here; add it before you use this config"))
		default:
			found = append(found, c.Errorf(field, "is required unless discovery is set"))
		}
	}
	require(c.Cluster.APIServer != "", Field{"cluster", "apiServer"})
	require(c.Cluster.CA.IsSet(), Field{"cluster", "ca"})
	require(c.Credentials.ClientCert.IsSet(), Field{"credentials", "clientCert"})
	require(c.Credentials.ClientKey.IsSet(), Field{"credentials", "clientKey"})
	return found
}

func (n *Node) validate(c *NodeConfig, at Field) Findings {
	var found Findings
	if strings.Contains(n.Name, "{{") {
		found = append(found, c.Errorf(at.Child("name"), "is a template that has not been rendered; leave it out to use the VM's name"))
	} else if n.Name != "" && len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		found = append(found, c.Errorf(at.Child("name"), "must be at most 253 letters, digits, - and ., with a letter or digit at each end"))
	}
	seen := map[bool]bool{}
	for i, text := range n.IPs {
		switch ip, ok := parseIP(text); {
		case !ok:
			found = append(found, c.Errorf(at.Child("ips").Index(i), "must be an IP address, with no prefix length or zone"))
		case seen[ip.Is4()]:
			found = append(found, c.Errorf(at.Child("ips").Index(i), "is a second address of its family; kubelet takes one of each"))
		default:
			seen[ip.Is4()] = true
		}
	}
	for i, family := range n.IPFamilies {
		if family == "" || slices.Index(n.IPFamilies, family) < i {
			found = append(found, c.Errorf(at.Child("ipFamilies").Index(i), "must be IPv4 or IPv6, each at most once"))
		}
	}
	return found
}

func (cl *Cluster) validate(c *NodeConfig, at Field) Findings {
	found := slices.Concat(checkPEM(c, at.Child("ca"), cl.CA), checkPEM(c, at.Child("apiServerCert"), cl.APIServerCert))
	if u := parseURL(cl.APIServer); cl.APIServer != "" && (u == nil || u.Scheme != "https" || u.User != nil) {
		found = append(found, c.Errorf(at.Child("apiServer"), "must be an https URL, such as https://192.0.2.1:6443"))
	}
	if _, ok := parseIP(cl.DNSIP); cl.DNSIP != "" && !ok {
		found = append(found, c.Errorf(at.Child("dnsIP"), "must be an IP address"))
	}
	return found
}

func (cr *Credentials) validate(c *NodeConfig, at Field) Findings {
	return slices.Concat(checkPEM(c, at.Child("clientCert"), cr.ClientCert), checkPEM(c, at.Child("clientKey"), cr.ClientKey))
}

func (m *IMDS) validate(c *NodeConfig, at Field) Findings {
	u := parseURL(m.Endpoint)
	if m.Endpoint != "" && (u == nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.Trim(u.Path, "/") != "") {
		return Findings{c.Errorf(at.Child("endpoint"), "must be http://host[:port] or https://host[:port], with no path")}
	}
	return nil
}

func (k *KeyVault) validate(c *NodeConfig, at Field) Findings {
	var found Findings
	for i, allowed := range k.AllowedHosts {
		if u := parseURL("https://" + allowed); u == nil || u.Host != allowed {
			found = append(found, c.Errorf(at.Child("allowedHosts").Index(i), "must be host or host:port, with no scheme, path or wildcard"))
		}
	}
	return found
}

func (p *Proxy) validate(c *NodeConfig, at Field) Findings {
	var found Findings
	check := func(name string, v Value) {
		if u := parseURL(v.text()); v.IsInline() && (u == nil || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme)) {
			found = append(found, c.Errorf(at.Child(name), "must be a URL such as http://proxy.example.com:3128, with any user and password percent-encoded"))
		}
	}
	check("http", p.HTTP)
	check("https", p.HTTPS)
	return found
}

// checkPEM checks a value whose content is at hand. Any other is checked when it is read.
func checkPEM(c *NodeConfig, at Field, v Value) Findings {
	if v.bound != nil {
		if *v.bound == "" {
			return Findings{c.Errorf(at, "%s is empty or not set", v.Env)}
		}
		if _, err := pemBlocks([]byte(*v.bound)); err != nil {
			return Findings{c.Errorf(at, "%s: %v", v.Env, err)}
		}
	}
	if !v.IsInline() {
		return nil
	}
	_, err := pemBlocks([]byte(v.text()))
	switch {
	case err == nil:
		return nil
	case len(v.text()) < 256 && !strings.Contains(v.text(), pemBegin):
		return Findings{c.Errorf(at, "is not PEM or base64 of PEM; to name a file, write {file: PATH}")}
	}
	return Findings{c.Errorf(at, "%v", err)}
}
