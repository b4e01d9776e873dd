package config

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Etcd describes this node's etcd member, or an external etcd.
type Etcd struct {
	Members    []EtcdMember      `json:"members,omitempty" jsonschema:"Every member, in the same order on each. This node runs one of them. Not with endpoints."`
	Index      *int              `json:"index,omitempty" jsonschema:"This node's place in members, from 0. Default: the member with its name or address, else the number that ends its name."`
	Endpoints  []string          `json:"endpoints,omitempty" jsonschema:"An external etcd's https URLs. The node then runs no member."`
	CA         Value             `json:"ca,omitzero" jsonschema:"The CA of etcd's certificates, written to etcd-ca.crt. Default: cluster.ca, and for an external etcd the system's CAs too."`
	ServerCert Value             `json:"serverCert,omitzero" jsonschema:"Etcd's certificate, for 127.0.0.1 and the member's address, with both server and client usage."`
	ServerKey  Value             `json:"serverKey,omitzero" config:"secret" jsonschema:"Its private key."`
	ClientCert Value             `json:"clientCert,omitzero" jsonschema:"The certificate that the API server and the agent show to etcd."`
	ClientKey  Value             `json:"clientKey,omitzero" config:"secret" jsonschema:"Its private key."`
	Unmanaged  bool              `json:"unmanaged,omitempty" jsonschema:"Keep the unit and flags that the image or cloud-init wrote, and run aks-engine's setup-etcd.sh and mountetcd.sh if they are there."`
	Path       string            `json:"path,omitempty" jsonschema:"The etcd binary. Default: the first of /usr/local/bin/etcd, /usr/bin/etcd and /opt/bin/etcd that exists."`
	DataDir    string            `json:"dataDir,omitempty" jsonschema:"Where etcd keeps its data. Default: /var/lib/etcddisk."`
	Flags      map[string]string `json:"flags,omitempty" config:"flags" jsonschema:"Command-line flags, laid over the agent's."`
}

// EtcdMember is one member of the control plane's etcd.
type EtcdMember struct {
	Name     string `json:"name,omitempty" jsonschema:"The member's name. Required if there are several, unless unmanaged. Default: the node's name."`
	Address  string `json:"address,omitempty" jsonschema:"Its IP address. Required if there are several, unless unmanaged. Default: the node's first address."`
	PeerCert Value  `json:"peerCert,omitzero" jsonschema:"Its peer certificate. Only the member itself needs it."`
	PeerKey  Value  `json:"peerKey,omitzero" config:"secret" jsonschema:"Its private key."`
}

// IsExternal reports whether etcd runs on other machines.
func (e *Etcd) IsExternal() bool { return len(e.Endpoints) > 0 }

// IsLocal reports whether the node runs a member.
func (e *Etcd) IsLocal() bool { return len(e.Members) > 0 && !e.IsExternal() }

func (e *Etcd) validate(c *NodeConfig, at Field) Findings {
	found := slices.Concat(
		checkPEM(c, at.Child("ca"), e.CA),
		checkTogether(c, at, namedPEM{"serverCert", e.ServerCert}, namedPEM{"serverKey", e.ServerKey}),
		checkTogether(c, at, namedPEM{"clientCert", e.ClientCert}, namedPEM{"clientKey", e.ClientKey}),
		e.checkMembers(c, at.Child("members")),
	)
	fail := func(field Field, format string, args ...any) { found = append(found, c.Errorf(field, format, args...)) }
	for i, endpoint := range e.Endpoints {
		if !isHTTPS(endpoint) {
			fail(at.Child("endpoints").Index(i), "must be an https URL, such as https://192.0.2.1:2379")
		}
	}
	if e.IsExternal() && len(e.Members) > 0 {
		fail(at.Child("endpoints"), "cannot be used with members; keep one")
	}
	if e.IsLocal() && !e.ServerCert.IsSet() && !e.ServerKey.IsSet() {
		fail(at.Child("serverCert"), "is required with members")
	}
	if (e.IsLocal() || e.IsExternal()) && !e.ClientCert.IsSet() && !e.ClientKey.IsSet() {
		fail(at.Child("clientCert"), "is required with members or endpoints")
	}
	if e.Index != nil && (*e.Index < 0 || *e.Index >= len(e.Members)) {
		fail(at.Child("index"), "must count from 0 and be below the number of members, which is %d", len(e.Members))
	}
	return append(found, e.checkService(c, at)...)
}

func (e *Etcd) checkService(c *NodeConfig, at Field) Findings {
	var found Findings
	for _, path := range [][2]string{{"path", e.Path}, {"dataDir", e.DataDir}} {
		if path[1] != "" && (!strings.HasPrefix(path[1], "/") || strings.Trim(path[1], "/.") == "" || strings.ContainsFunc(path[1], unicode.IsControl)) {
			found = append(found, c.Errorf(at.Child(path[0]), "must be an absolute path below /"))
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(e.Flags)) {
		if flag == "--data-dir" {
			found = append(found, c.Errorf(at.Child("flags", flag), "must be given as dataDir, so that the agent can prepare the folder"))
		}
	}
	if e.Unmanaged && (e.Path != "" || e.DataDir != "" || len(e.Flags) > 0) {
		found = append(found, c.Warnf(at.Child("unmanaged"), "leaves path, dataDir and flags without effect"))
	}
	return found
}

func (e *Etcd) checkMembers(c *NodeConfig, at Field) Findings {
	var found Findings
	mustName := len(e.Members) > 1 && !e.Unmanaged
	seen := map[string]bool{}
	check := func(field Field, text string, valid bool, shape string) {
		key := field[len(field)-1] + " " + text
		switch {
		case text == "" && mustName:
			found = append(found, c.Errorf(field, "is required when there are several members"))
		case text == "":
		case !valid:
			found = append(found, c.Errorf(field, "must be %s", shape))
		case seen[key]:
			found = append(found, c.Errorf(field, "is also an earlier member's"))
		}
		seen[key] = true
	}
	for i, m := range e.Members {
		_, isIP := parseIP(m.Address)
		check(at.Index(i).Child("name"), m.Name, len(validation.IsDNS1123Subdomain(strings.ToLower(m.Name))) == 0, "letters, digits, - and .")
		check(at.Index(i).Child("address"), m.Address, isIP, "an IP address")
		found = append(found, checkTogether(c, at.Index(i), namedPEM{"peerCert", m.PeerCert}, namedPEM{"peerKey", m.PeerKey})...)
	}
	return found
}
