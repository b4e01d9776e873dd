package config

import (
	"bytes"
	"encoding/json"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Node says how the node registers.
type Node struct {
	Name       string            `json:"name,omitempty" jsonschema:"Lower-cased. Default: the IMDS computer name, else the host name."`
	IPs        []string          `json:"ips,omitempty" jsonschema:"At most one address per family. Default: the primary NIC's first address."`
	IPFamilies []IPFamily        `json:"ipFamilies,omitempty" jsonschema:"Which of the primary NIC's addresses to use, in order. Default: IPv4, or IPv6 on a NIC without it."`
	Labels     map[string]string `json:"labels,omitempty" jsonschema:"Labels of the Node. A change reaches a registered node too."`
	Taints     []string          `json:"taints,omitempty" jsonschema:"Taints to register with, as key=value:Effect or key:Effect."`
}

func (n *Node) validate(at checker) {
	if strings.Contains(n.Name, "{{") {
		at.field("name").fail("is a template that has not been rendered; leave it out to use the VM's name")
	} else if n.Name != "" && len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		at.field("name").fail("must be at most 253 letters, digits, - and ., with a letter or digit at each end")
	}
	seen := map[bool]bool{}
	for i, text := range n.IPs {
		if !isIP(text) {
			at.item("ips", i).fail("must be an IP address, with no prefix length or zone")
			continue
		}
		is4 := net.ParseIP(text).To4() != nil
		at.item("ips", i).require(!seen[is4], "is a second address of its family; kubelet takes one of each")
		seen[is4] = true
	}
	for i, family := range n.IPFamilies {
		isFirst := slices.Index(n.IPFamilies, family) == i
		at.item("ipFamilies", i).require(family != "" && isFirst, "must be IPv4 or IPv6, each at most once")
	}
}

// IPFamily is IPv4 or IPv6.
type IPFamily string

// The address families.
const (
	IPv4 IPFamily = "IPv4"
	IPv6 IPFamily = "IPv6"
)

func (IPFamily) Choices() []string { return texts(IPv4, IPv6) }

// Cluster names the cluster to join.
type Cluster struct {
	APIServer     string `json:"apiServer,omitempty" form:"apiServer" jsonschema:"The API server's https URL. With discovery, it replaces the address that discovery finds."`
	CA            Value  `json:"ca,omitzero" form:"pem" jsonschema:"The cluster's CA certificate or bundle. With discovery, the CA that it finds must include one of these."`
	APIServerCert Value  `json:"apiServerCert,omitzero" form:"pem" jsonschema:"The API server's certificate, written to apiserver.crt."`
	DNSIP         string `json:"dnsIP,omitempty" form:"ip" jsonschema:"The cluster DNS service's address. Default: the cluster's kubelet-config after discovery, else 10.0.0.10."`
}

// Credentials is a ready client certificate.
type Credentials struct {
	ClientCert Value `json:"clientCert,omitzero" form:"pem" jsonschema:"Kubelet's client certificate."`
	ClientKey  Value `json:"clientKey,omitzero" config:"secret" form:"pem" jsonschema:"Its private key."`
}

// Kubelet holds kubelet's settings.
type Kubelet struct {
	Version string `json:"version,omitempty" jsonschema:"Default: the installed kubelet's."`
	Path    string `json:"path,omitempty" jsonschema:"The kubelet binary. Default: the first of /usr/local/bin/kubelet, /usr/bin/kubelet and /opt/bin/kubelet that exists."`
	// Flags is keyed by "--name".
	Flags map[string]string `json:"flags,omitempty" config:"flags" jsonschema:"Command-line flags. An empty string is a value, not an absence."`
	// Config holds JSON values, typed as KubeletConfiguration types them.
	Config map[string]any `json:"config,omitempty" config:"kubelet" jsonschema:"KubeletConfiguration fields, laid over the agent's defaults."`

	Patches        map[string]string `json:"patches,omitempty" config:"text" jsonschema:"kubeadm's patch files for kubelet, as name: content. They apply to the cluster's kubelet-config, under config."`
	PatchDirectory string            `json:"patchDirectory,omitempty" form:"absolute" jsonschema:"A folder to read patches from, as kubeadm join --patches does."`

	WaitFor     WaitFor  `json:"waitFor,omitempty" jsonschema:"How far kubelet must get for the run to succeed. Default: registered."`
	WaitTimeout Duration `json:"waitTimeout,omitempty" jsonschema:"How long that may take. Default: 5m."`
	Unmanaged   bool     `json:"unmanaged,omitempty" jsonschema:"Keep the unit, flags and kubeconfig that the image or cloud-init wrote. The flags here then only describe them."`
	Reserve     Reserve  `json:"reserve,omitzero" jsonschema:"CPU and memory to keep from pods, computed from the VM's size."`
}

// WaitFor is a stage of kubelet's start.
type WaitFor string

// The stages, in order.
const (
	WaitStarted    WaitFor = "started"
	WaitHealthy    WaitFor = "healthy"
	WaitRegistered WaitFor = "registered"
	WaitReady      WaitFor = "ready"
)

func (WaitFor) Choices() []string { return texts(WaitStarted, WaitHealthy, WaitRegistered, WaitReady) }

// CloudProvider describes azure.json.
type CloudProvider struct {
	Write      WriteMode `json:"write,omitempty" jsonschema:"Whether to write azure.json. Default: auto."`
	ReadSecret bool      `json:"readSecret,omitempty" jsonschema:"Resolve azure.json against the Secret kube-system/azure-cloud-provider, as cloudConfigType says."`
	// Config is keyed by each known key's usual spelling, and by the user's for an unknown one.
	Config      map[string]CloudSetting `json:"config,omitempty" jsonschema:"azure.json keys, in any letter case. IMDS supplies cloud, subscriptionId, resourceGroup and location."`
	ClientCert  Value                   `json:"clientCert,omitzero" config:"secret" jsonschema:"A service principal's certificate, as PEM, PKCS#12 or base64 of either. It is written to a file that aadClientCertPath names."`
	Environment Value                   `json:"environment,omitzero" config:"public" jsonschema:"Azure Stack Hub's endpoints as JSON, written to azurestackcloud.json."`
}

// IsStated reports whether any layer gives the section more than its defaults.
func (p CloudProvider) IsStated() bool {
	return p.Write != WriteAuto || p.ReadSecret || len(p.Config) > 0 || p.ClientCert.IsSet() || p.Environment.IsSet()
}

// WriteMode says whether a node gets azure.json.
type WriteMode string

// The write modes.
const (
	WriteAuto               WriteMode = "auto"
	WriteAlways             WriteMode = "always"
	WriteNever              WriteMode = "never"
	WriteWithoutCredentials WriteMode = "withoutCredentials"
)

func (WriteMode) Choices() []string {
	return texts(WriteAuto, WriteAlways, WriteNever, WriteWithoutCredentials)
}

// CloudSetting is the value of one azure.json key.
type CloudSetting struct {
	// Value is set for a credential, and for any {file}, {env} or {keyVault} reference.
	Value Value
	// JSON is every other value, already of the key's type.
	JSON json.RawMessage
}

// Decoded returns JSON as a Go value whose numbers keep their spelling, or nil if there is none.
func (s CloudSetting) Decoded() (value any) {
	decoder := json.NewDecoder(bytes.NewReader(s.JSON))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// IMDS says how to reach the Instance Metadata Service.
type IMDS struct {
	Endpoint string   `json:"endpoint,omitempty" form:"origin" jsonschema:"scheme://host[:port]. Default: Azure's address, on an Azure VM only."`
	Timeout  Duration `json:"timeout,omitempty" jsonschema:"How long to retry. Default: 5m."`
	Disabled bool     `json:"disabled,omitempty" jsonschema:"Use only the config and the host name."`
}

// KeyVault says how to fetch secrets.
type KeyVault struct {
	Identity     string   `json:"identity,omitempty" jsonschema:"A user-assigned identity's client ID or resource ID. Default: the VM's default identity, else userAssignedIdentityID."`
	AllowedHosts []string `json:"allowedHosts,omitempty" form:"authority" jsonschema:"Vault hosts outside the node's cloud that may be sent a token, as host or host:port."`
	Timeout      Duration `json:"timeout,omitempty" jsonschema:"How long to retry. Default: 5m."`
}

// Proxy is an HTTP proxy.
type Proxy struct {
	HTTP    Value    `json:"http,omitzero" config:"url" form:"proxy" jsonschema:"The proxy's URL for http requests. It may hold a password."`
	HTTPS   Value    `json:"https,omitzero" config:"url" form:"proxy" jsonschema:"The proxy's URL for https requests. It may hold a password."`
	NoProxy []string `json:"noProxy,omitempty" jsonschema:"More hosts, domains and CIDRs to reach directly. IMDS, the wire server, loopback and the API server always are."`
}
