package config

// Etcd describes this node's etcd member, or an external etcd.
type Etcd struct {
	Members    []EtcdMember      `json:"members,omitempty" jsonschema:"Every member, in the same order on each. This node runs one of them. Not with endpoints."`
	Index      *int              `json:"index,omitempty" jsonschema:"This node's place in members, from 0. Default: the member with its name or address, else the number that ends its name."`
	Endpoints  []string          `json:"endpoints,omitempty" form:"etcd" jsonschema:"An external etcd's https URLs. The node then runs no member."`
	CA         Value             `json:"ca,omitzero" form:"pem" jsonschema:"The CA of etcd's certificates, written to etcd-ca.crt. Default: cluster.ca, and for an external etcd the system's CAs too. With the cluster's CA, a member lets in only the certificates given here, and its peers."`
	ServerCert Value             `json:"serverCert,omitzero" jsonschema:"Etcd's certificate, for 127.0.0.1 and the member's address, with both server and client usage."`
	ServerKey  Value             `json:"serverKey,omitzero" config:"secret" jsonschema:"Its private key."`
	ClientCert Value             `json:"clientCert,omitzero" jsonschema:"The certificate that the API server and the agent show to etcd."`
	ClientKey  Value             `json:"clientKey,omitzero" config:"secret" jsonschema:"Its private key."`
	Unmanaged  bool              `json:"unmanaged,omitempty" jsonschema:"Keep the unit and flags that the image or cloud-init wrote, and run aks-engine's setup-etcd.sh and mountetcd.sh if they are there."`
	Path       string            `json:"path,omitempty" form:"belowRoot" jsonschema:"The etcd binary. Default: the first of /usr/local/bin/etcd, /usr/bin/etcd and /opt/bin/etcd that exists."`
	DataDir    string            `json:"dataDir,omitempty" form:"belowRoot" jsonschema:"Where etcd keeps its data. Default: /var/lib/etcddisk."`
	Flags      map[string]string `json:"flags,omitempty" config:"flags" jsonschema:"Command-line flags, laid over the agent's."`
}

// EtcdMember is one member of the control plane's etcd.
type EtcdMember struct {
	Name     string `json:"name,omitempty" form:"member" jsonschema:"The member's name. Required if there are several, unless unmanaged. Default: the node's name."`
	Address  string `json:"address,omitempty" form:"ip" jsonschema:"Its IP address. Required if there are several, unless unmanaged. Default: the node's first address."`
	PeerCert Value  `json:"peerCert,omitzero" jsonschema:"Its peer certificate. Only the member itself needs it."`
	PeerKey  Value  `json:"peerKey,omitzero" config:"secret" jsonschema:"Its private key."`
}

// IsExternal reports whether etcd runs on other machines.
func (e *Etcd) IsExternal() bool { return len(e.Endpoints) > 0 }

// IsLocal reports whether the node runs a member.
func (e *Etcd) IsLocal() bool { return len(e.Members) > 0 && !e.IsExternal() }

func (e *Etcd) validate(at checker) {
	at.together(namedPEM{"serverCert", e.ServerCert}, namedPEM{"serverKey", e.ServerKey})
	at.together(namedPEM{"clientCert", e.ClientCert}, namedPEM{"clientKey", e.ClientKey})
	e.checkMembers(at)
	at.field("endpoints").require(!e.IsExternal() || len(e.Members) == 0, "cannot be used with members; keep one")
	if e.IsLocal() {
		at.field("serverCert").require(e.ServerCert.IsSet() || e.ServerKey.IsSet(), "is required with members")
	}
	if e.IsLocal() || e.IsExternal() {
		at.field("clientCert").require(e.ClientCert.IsSet() || e.ClientKey.IsSet(), "is required with members or endpoints")
	}
	at.field("index").require(e.Index == nil || *e.Index >= 0 && *e.Index < len(e.Members),
		"must count from 0 and be below the number of members, which is %d", len(e.Members))

	if _, set := e.Flags["--data-dir"]; set {
		at.field("flags", "--data-dir").fail("must be given as dataDir, so that the agent can prepare the folder")
	}
	at.field("unmanaged").warnIf(e.Unmanaged && (e.Path != "" || e.DataDir != "" || len(e.Flags) > 0),
		"leaves path, dataDir and flags without effect")
}

func (e *Etcd) checkMembers(at checker) {
	seen := map[[2]string]bool{}
	for i, m := range e.Members {
		member := at.item("members", i)
		for _, id := range [][2]string{{"name", m.Name}, {"address", m.Address}} {
			field, isSet := member.field(id[0]), id[1] != ""
			field.require(isSet || len(e.Members) == 1 || e.Unmanaged, "is required when there are several members")
			field.require(!seen[id], "is also an earlier member's")
			seen[id] = isSet
		}
		member.together(namedPEM{"peerCert", m.PeerCert}, namedPEM{"peerKey", m.PeerKey})
	}
}
