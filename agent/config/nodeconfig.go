// Package config holds NodeConfig and its validation. Its sub-packages read and write it.
//
// To add a setting, add a field to its section's struct. Check it with a form tag (forms.go) or in the section's
// validate method, and list it in windows.go if it works only on Linux. Decoding, the view, the schema and the manual
// follow from the field's tags.
package config

import (
	"cmp"
	"strings"
	"time"
)

// The identity of a NodeConfig document.
const (
	APIVersion = "azure-node-agent/v1"
	Kind       = "NodeConfig"
)

// NodeConfig says what a node should be. The jsonschema tags are the text of the JSON Schema and
// of the configuration reference.
type NodeConfig struct {
	APIVersion    string        `json:"apiVersion,omitempty" jsonschema:"Always azure-node-agent/v1."`
	Kind          string        `json:"kind,omitempty" jsonschema:"Always NodeConfig."`
	Role          Role          `json:"role,omitempty" jsonschema:"What the node is for. Default: worker."`
	Node          Node          `json:"node,omitzero" jsonschema:"How the node registers."`
	Cluster       Cluster       `json:"cluster,omitzero" jsonschema:"The cluster to join."`
	Credentials   Credentials   `json:"credentials,omitzero" jsonschema:"A ready client certificate for kubelet. Not with discovery."`
	Discovery     *Discovery    `json:"discovery,omitempty" jsonschema:"Find the cluster and get a certificate as kubeadm join does. Not with credentials."`
	Kubelet       Kubelet       `json:"kubelet,omitzero" jsonschema:"Kubelet's settings."`
	CloudProvider CloudProvider `json:"cloudProvider,omitzero" jsonschema:"azure.json, and whether the node gets one."`
	IMDS          IMDS          `json:"imds,omitzero" jsonschema:"The Instance Metadata Service."`
	KeyVault      KeyVault      `json:"keyVault,omitzero" jsonschema:"How {keyVault: URL} values are fetched."`
	Proxy         Proxy         `json:"proxy,omitzero" jsonschema:"The HTTP proxy for the agent, containerd and kubelet."`
	TrustedCAs    []Value       `json:"trustedCAs,omitempty" jsonschema:"More certificate authorities for the node to trust. Each may be a bundle."`
	SuccessMarker string        `json:"successMarker,omitempty" form:"absolute" jsonschema:"A file to write once the node has joined. Cluster API waits for /run/cluster-api/bootstrap-success.complete."`

	ControlPlane  ControlPlane      `json:"controlPlane,omitzero" jsonschema:"Keys, etcd and add-ons, for role control-plane."`
	Host          Host              `json:"host,omitzero" jsonschema:"The machine's accounts, services and devices."`
	Network       Network           `json:"network,omitzero" jsonschema:"The pod network's needs on the node."`
	Containerd    Containerd        `json:"containerd,omitzero" jsonschema:"Settings merged into the image's containerd config."`
	Sysctls       map[string]string `json:"sysctls,omitempty" config:"tabs" jsonschema:"Kernel settings, in force now and after a reboot."`
	KernelModules []string          `json:"kernelModules,omitempty" jsonschema:"Modules to load, now and after a reboot."`
	Files         []File            `json:"files,omitempty" jsonschema:"Files to keep on the node."`
	Hooks         []Hook            `json:"hooks,omitempty" jsonschema:"Commands placed in the graph, each run once per definition."`
	Daemon        Daemon            `json:"daemon,omitzero" jsonschema:"What agent daemon does once the node is provisioned."`
	LocalDisks    LocalDisks        `json:"localDisks,omitzero" jsonschema:"What to keep on the VM's temp disk or local NVMe disks."`
	Maintenance   Maintenance       `json:"maintenance,omitzero" jsonschema:"What the daemon does about Azure's Scheduled Events."`
	Health        Health            `json:"health,omitzero" jsonschema:"The daemon's health endpoint."`
	Rollout       *Rollout          `json:"rollout,omitempty" jsonschema:"Has the daemons of a pool take a change a few at a time. Default: each takes it at once."`

	origin Origin
}

// SetDefaults fills in what no layer has set.
func (c *NodeConfig) SetDefaults() {
	c.APIVersion, c.Kind = APIVersion, Kind
	c.Role = cmp.Or(c.Role, RoleWorker)
	c.Node.Name = strings.ToLower(c.Node.Name)
	c.Kubelet.WaitFor = cmp.Or(c.Kubelet.WaitFor, WaitRegistered)
	c.CloudProvider.Write = cmp.Or(c.CloudProvider.Write, WriteAuto)
}

func (c *NodeConfig) validate(at checker) {
	c.checkWayIn(at)
	for i, ca := range c.TrustedCAs {
		at.item("trustedCAs", i).require(ca.IsSet(), "is empty")
		at.item("trustedCAs", i).pem(ca)
	}
	for _, r := range c.References() {
		origin, _ := c.origin.nearest(r.Field)
		at.field(r.Field...).warnIf(origin.Exposed && r.IsSecret(r.Value.text()),
			"is a secret in user data, which any process on the VM can read; use {keyVault: URL}")
	}
}

// checkWayIn requires exactly one way for a worker to reach its cluster.
func (c *NodeConfig) checkWayIn(at checker) {
	discovery := at.field("discovery")
	if c.Discovery != nil && c.Credentials != (Credentials{}) {
		discovery.fail("cannot be used with credentials (%s); keep one", c.Where(Field{"credentials"}))
	}
	if c.Discovery != nil || c.Role == RoleControlPlane || discovery.undecodable() || at.field("role").undecodable() {
		return
	}
	require := func(isSet bool, field checker) {
		field.warnIf(!isSet && c.origin.Incomplete, "is not known here; add it before you use this config")
		field.require(isSet || c.origin.Incomplete, "is required unless discovery is set")
	}
	require(c.Cluster.APIServer != "", at.field("cluster", "apiServer"))
	require(c.Cluster.CA.IsSet(), at.field("cluster", "ca"))
	require(c.Credentials.ClientCert.IsSet(), at.field("credentials", "clientCert"))
	require(c.Credentials.ClientKey.IsSet(), at.field("credentials", "clientKey"))
}

// Role is what a node is for.
type Role string

// The roles.
const (
	RoleWorker       Role = "worker"
	RoleControlPlane Role = "control-plane"
)

func (Role) Choices() []string { return texts(RoleWorker, RoleControlPlane) }

// Duration is written as Go writes one: 90s, 5m, 1h30m.
type Duration time.Duration

// Or returns fallback when the duration is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == 0 {
		return fallback
	}
	return time.Duration(d)
}
