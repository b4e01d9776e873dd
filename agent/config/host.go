package config

// Host describes the machine's accounts, services and devices.
type Host struct {
	AdminUser string  `json:"adminUser,omitempty" form:"user" jsonschema:"The administrator's account. It never expires, and gets a kubeconfig on a control plane."`
	Journal   Journal `json:"journal,omitzero" jsonschema:"The system journal's limits."`
	RPC       bool    `json:"rpc,omitempty" jsonschema:"Run rpcbind and rpc-statd, which NFSv3 volumes need."`
	Auditd    *bool   `json:"auditd,omitempty" jsonschema:"True runs auditd, and false stops and disables it. Default: as the image has it."`
	Chrony    bool    `json:"chrony,omitempty" jsonschema:"If the image has chrony, run it with the Hyper-V clock as a source, and let it step the time."`
	Monitors  bool    `json:"monitors,omitempty" jsonschema:"Run the health monitor units that the image or cloud-init brings, and have cron restart if it dies."`
	GPU       bool    `json:"gpu,omitempty" jsonschema:"Blacklist nouveau, load the image's NVIDIA driver, and check it before kubelet starts."`
	Reboot    Reboot  `json:"reboot,omitempty" jsonschema:"What to do if /var/run/reboot-required exists before kubelet's first start: reboot first, hold kubelet until someone else reboots, or ignore it. Default: auto, which reboots."`
}

// Journal bounds the system journal.
type Journal struct {
	MaxUse          string `json:"maxUse,omitempty" form:"size" jsonschema:"The most space it may take on disk, and in memory, such as 500M. Default: 1G."`
	ForwardToSyslog bool   `json:"forwardToSyslog,omitempty" jsonschema:"Copy each entry to syslog. Default: as the image has it."`
	Unmanaged       bool   `json:"unmanaged,omitempty" jsonschema:"Keep the image's journald settings."`
}

// Reboot says what a pending reboot means for a node that has not started yet.
type Reboot string

// The choices. The zero value is RebootAuto.
const (
	RebootAuto   Reboot = "auto"
	RebootHold   Reboot = "hold"
	RebootIgnore Reboot = "ignore"
)

func (Reboot) Choices() []string { return texts(RebootAuto, RebootHold, RebootIgnore) }

// Network describes what the pod network needs on the node.
type Network struct {
	Plugin             NetworkPlugin    `json:"plugin,omitempty" jsonschema:"The pod network, if it needs work on the node. Default: none."`
	Mode               NetworkMode      `json:"mode,omitempty" jsonschema:"Azure CNI's mode. Default: transparent with Calico, else the image's."`
	Policy             NetworkPolicy    `json:"policy,omitempty" jsonschema:"The network policy engine. Default: none."`
	WireServer         WireServerAccess `json:"wireServer,omitempty" jsonschema:"Whether pods on the pod network reach Azure's wire server. DNS always works. Default: block."`
	IMDS               IMDSAccess       `json:"imds,omitempty" jsonschema:"Whether pods on the pod network reach IMDS. Default: auto, which blocks it if the config reads Key Vault or joins by managed identity, or if user data holds a secret."`
	WaitTimeout        Duration         `json:"waitTimeout,omitempty" jsonschema:"How long Cilium, Antrea or Flannel may take to write its CNI config. Default: 10m."`
	DHCPv6             bool             `json:"dhcpv6,omitempty" jsonschema:"Load ip6_tables, forward IPv6, and run the dhcpv6 unit if the image or cloud-init brings one."`
	MTU                int              `json:"mtu,omitempty" jsonschema:"The MTU of eth0. Default: as the image has it."`
	ServiceCIDRs       []string         `json:"serviceCIDRs,omitempty" form:"cidr" jsonschema:"The cluster's service ranges, which Azure CNI needs when kube-proxy uses IPVS. They are exempt from the proxy."`
	RemoveDockerBridge bool             `json:"removeDockerBridge,omitempty" jsonschema:"Delete docker0 if kubelet does not use Docker."`
	APIVersion         string           `json:"apiVersion,omitempty" form:"apiDate" jsonschema:"The Microsoft.Network API version with which Azure CNI's interfaces are read on Azure Stack Hub. Default: 2017-10-01."`
}

// NetworkPlugin is a pod network.
type NetworkPlugin string

// The pod networks. The first two need no work on the node.
const (
	PluginNone    NetworkPlugin = "none"
	PluginKubenet NetworkPlugin = "kubenet"
	PluginAzure   NetworkPlugin = "azure"
	PluginCilium  NetworkPlugin = "cilium"
	PluginAntrea  NetworkPlugin = "antrea"
	PluginFlannel NetworkPlugin = "flannel"
)

func (NetworkPlugin) Choices() []string {
	return texts(PluginNone, PluginKubenet, PluginAzure, PluginCilium, PluginAntrea, PluginFlannel)
}

// NetworkMode is how Azure CNI connects pods.
type NetworkMode string

// Azure CNI's modes.
const (
	ModeBridge      NetworkMode = "bridge"
	ModeTransparent NetworkMode = "transparent"
)

func (NetworkMode) Choices() []string { return texts(ModeBridge, ModeTransparent) }

// NetworkPolicy is a network policy engine.
type NetworkPolicy string

// The policy engines.
const (
	PolicyNone   NetworkPolicy = "none"
	PolicyAzure  NetworkPolicy = "azure"
	PolicyCalico NetworkPolicy = "calico"
	PolicyCilium NetworkPolicy = "cilium"
	PolicyAntrea NetworkPolicy = "antrea"
)

func (NetworkPolicy) Choices() []string {
	return texts(PolicyNone, PolicyAzure, PolicyCalico, PolicyCilium, PolicyAntrea)
}

func (n *Network) validate(at checker) {
	at.field("mode").warnIf(n.Mode != "" && n.Plugin != PluginAzure, "has no effect unless network.plugin is azure")
	if n.Plugin == PluginAzure && n.Mode == ModeBridge && n.Policy == PolicyCalico {
		at.field("mode").fail("must be transparent with Calico, which does not see bridged traffic")
	}
	at.field("mtu").require(n.MTU == 0 || n.MTU >= 1280 && n.MTU <= 9000, "must be from 1280 to 9000")
}
