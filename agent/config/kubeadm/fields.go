package kubeadm

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/internal/document"
)

// rule says what becomes of one field of a JoinConfiguration. A field that has none of section, to, unused, refused
// and convert is read once the whole document is known.
type rule struct {
	name string
	// since and until are the first and last versions that have the field. Empty means no bound.
	since, until string
	// elsewhere ends the message for a version that lacks the field.
	elsewhere       string
	secret, section bool
	// to is the NodeConfig field that takes the value as it is.
	to string
	// unused says why the field makes no difference to the node.
	unused string
	// refused says what to do about a field that kubeadm would have changed the node for.
	refused string
	convert func(*converter, field)
}

// isIn relies on the versions sorting as text.
func (r rule) isIn(version string) bool {
	return version >= r.since && version <= cmp.Or(r.until, version)
}

const (
	alpha       = "v1alpha3"
	same        = "(the same name)"
	nested      = "; it moved under discovery"
	noPreflight = "the agent does not run kubeadm's preflight checks"
	noImages    = "the agent pulls no images"
	noSuchWait  = "the agent has no such wait"
)

var rules = []rule{
	{name: "apiVersion"},
	{name: "kind"},
	{name: "caCertPath", convert: (*converter).caCertPath},
	{name: "controlPlane", convert: (*converter).controlPlane},
	{name: "dryRun", since: "v1beta4", refused: "pass --dry-run instead"},
	{name: "skipPhases", since: "v1beta3", convert: (*converter).skipPhases},
	{name: "patches", since: "v1beta3", section: true},
	{name: "patches.directory", refused: "put kubelet's settings under kubelet.config in a NodeConfig layer"},

	{name: "nodeRegistration", section: true},
	{name: "nodeRegistration.name", convert: (*converter).nodeName},
	{name: "nodeRegistration.criSocket"},
	{name: "nodeRegistration.taints", convert: (*converter).taints},
	{name: "nodeRegistration.kubeletExtraArgs", convert: (*converter).extraArgs},
	{name: "nodeRegistration.ignorePreflightErrors", unused: noPreflight},
	{name: "nodeRegistration.imagePullPolicy", unused: noImages},
	{name: "nodeRegistration.imagePullSerial", unused: noImages},

	{name: "discovery", since: "v1beta1", section: true, to: same},
	{name: "discovery.bootstrapToken", section: true, to: same},
	{name: "discovery.bootstrapToken.token", secret: true, to: same},
	{name: "discovery.bootstrapToken.apiServerEndpoint", to: same},
	{name: "discovery.bootstrapToken.caCertHashes", to: same},
	{name: "discovery.bootstrapToken.unsafeSkipCAVerification", convert: (*converter).skipVerification},
	{name: "discovery.file", section: true, to: same},
	{name: "discovery.file.kubeConfigPath", to: same},
	{name: "discovery.tlsBootstrapToken", secret: true, to: same},
	{name: "discovery.timeout", until: "v1beta3", to: same, elsewhere: "; it moved to timeouts.discovery"},

	{name: "timeouts", since: "v1beta4", section: true, elsewhere: "; use discovery.timeout"},
	{name: "timeouts.discovery", to: "discovery.timeout"},
	{name: "timeouts.tlsBootstrap", to: "kubelet.waitTimeout"},
	{name: "timeouts.kubeletHealthCheck", unused: "timeouts.tlsBootstrap bounds the whole wait for kubelet"},
	{name: "timeouts.kubernetesAPICall", unused: "timeouts.discovery bounds the agent's requests"},
	{name: "timeouts.controlPlaneComponentHealthCheck", unused: noSuchWait},
	{name: "timeouts.etcdAPICall", unused: noSuchWait},
	{name: "timeouts.upgradeManifests", unused: noSuchWait},

	{name: "token", secret: true, until: alpha, elsewhere: nested},
	{name: "tlsBootstrapToken", secret: true, until: alpha, elsewhere: nested},
	{name: "discoveryFile", until: alpha, elsewhere: nested},
	{name: "discoveryToken", secret: true, until: alpha, elsewhere: nested},
	{name: "discoveryTokenAPIServers", until: alpha, elsewhere: nested},
	{name: "discoveryTokenCACertHashes", until: alpha, elsewhere: nested},
	{name: "discoveryTokenUnsafeSkipCAVerification", until: alpha, elsewhere: nested},
	{name: "discoveryTimeout", until: alpha, elsewhere: nested, to: "discovery.timeout"},
	{name: "apiEndpoint", until: alpha, unused: "it is for a control plane"},
	{name: "clusterName", until: alpha, refused: "remove it, as kubeadm's own conversion requires"},
	{name: "featureGates", until: alpha, refused: "remove it, as kubeadm's own conversion requires"},
}

func (c *converter) apply(r rule, e field) {
	to := e.at.Field
	if r.to != same {
		to = strings.Split(r.to, ".")
	}
	switch {
	case r.convert != nil:
		r.convert(c, e)
	case r.section:
		if r.to != "" {
			c.section(to, e.Key)
		}
		c.read(e.Value, e.at)
	case r.to != "":
		c.put(to, e.Value, e)
	case r.unused != "" && !isEmpty(e.Value):
		c.Warn(e.at, "is not used: %s", r.unused)
	case r.refused != "" && !isEmpty(e.Value):
		c.Fail(e.at, "is not supported; %s", r.refused)
	}
}

func (c *converter) controlPlane(e field) {
	// Even an empty map asks for a control plane.
	if e.Value.Kind != yaml.ScalarNode || !isEmpty(e.Value) {
		c.Fail(e.at, "is not supported; only a worker can join from a %s", joinKind)
	}
}

func (c *converter) caCertPath(e field) {
	const ours = "/etc/kubernetes/certs/ca.crt"
	switch e.Value.Value {
	case ours:
	case "/etc/kubernetes/pki/ca.crt", "C:/etc/kubernetes/pki/ca.crt":
		c.Warn(e.at, "is not used: the agent keeps the CA in %s", ours)
	default:
		c.Fail(e.at, "is not supported; remove it, and read the CA from %s", ours)
	}
}

func (c *converter) skipPhases(e field) {
	isKubelets := func(phase *yaml.Node) bool { return strings.HasPrefix(document.Target(phase).Value, "kubelet") }
	switch {
	case !c.Expect(e.Value, yaml.SequenceNode, e.at):
	case slices.ContainsFunc(e.Value.Content, isKubelets):
		c.Fail(e.at, "is not supported; leave steps out with --skip; `agent steps` lists them")
	case !isEmpty(e.Value):
		c.Warn(e.at, "is not used: a worker's join by the agent has no such phases")
	}
}
