package kubeadm

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/internal/document"
)

// rule says what becomes of one field of a JoinConfiguration.
type rule struct {
	name string
	// since and until are the first and last versions that have the field. Empty means no bound.
	since, until string
	// convert is nil for a field that is read once the whole document is known.
	convert func(*converter, field)
	// elsewhere ends the message for a version that lacks the field.
	elsewhere string
	secret    bool
}

func (r rule) isIn(version int) bool {
	return version >= slices.Index(versions, r.since) && (r.until == "" || version <= slices.Index(versions, r.until))
}

func findRule(name string) (rule, bool) {
	for _, r := range rules() {
		if r.name == name {
			return r, true
		}
	}
	return rule{}, false
}

func rules() []rule {
	const (
		alpha       = "v1alpha3"
		nested      = "; it moved under discovery"
		noPreflight = "the agent does not run kubeadm's preflight checks"
		noImages    = "the agent pulls no images"
		noSuchWait  = "the agent has no such wait"
	)
	return []rule{
		{name: "apiVersion"},
		{name: "kind"},
		{name: "caCertPath", convert: (*converter).caCertPath},
		{name: "controlPlane", convert: (*converter).controlPlane},
		{name: "dryRun", since: "v1beta4", convert: refused("pass --dry-run instead")},
		{name: "skipPhases", since: "v1beta3", convert: (*converter).skipPhases},
		{name: "patches", since: "v1beta3", convert: nestedFields},
		{name: "patches.directory", convert: refused("put kubelet's settings under kubelet.config in a NodeConfig layer")},

		{name: "nodeRegistration", convert: nestedFields},
		{name: "nodeRegistration.name", convert: (*converter).nodeName},
		{name: "nodeRegistration.criSocket"},
		{name: "nodeRegistration.taints", convert: (*converter).taints},
		{name: "nodeRegistration.kubeletExtraArgs", convert: (*converter).extraArgs},
		{name: "nodeRegistration.ignorePreflightErrors", convert: unused(noPreflight)},
		{name: "nodeRegistration.imagePullPolicy", convert: unused(noImages)},
		{name: "nodeRegistration.imagePullSerial", convert: unused(noImages)},

		{name: "discovery", since: "v1beta1", convert: sameSection},
		{name: "discovery.bootstrapToken", convert: sameSection},
		{name: "discovery.bootstrapToken.token", secret: true, convert: sameField},
		{name: "discovery.bootstrapToken.apiServerEndpoint", convert: sameField},
		{name: "discovery.bootstrapToken.caCertHashes", convert: sameField},
		{name: "discovery.bootstrapToken.unsafeSkipCAVerification", convert: (*converter).skipVerification},
		{name: "discovery.file", convert: sameSection},
		{name: "discovery.file.kubeConfigPath", convert: sameField},
		{name: "discovery.tlsBootstrapToken", secret: true, convert: sameField},
		{name: "discovery.timeout", until: "v1beta3", convert: sameField, elsewhere: "; it moved to timeouts.discovery"},

		{name: "timeouts", since: "v1beta4", convert: nestedFields, elsewhere: "; use discovery.timeout"},
		{name: "timeouts.discovery", convert: movedTo("discovery", "timeout")},
		{name: "timeouts.tlsBootstrap", convert: movedTo("kubelet", "waitTimeout")},
		{name: "timeouts.kubeletHealthCheck", convert: unused("timeouts.tlsBootstrap bounds the whole wait for kubelet")},
		{name: "timeouts.kubernetesAPICall", convert: unused("timeouts.discovery bounds the agent's requests")},
		{name: "timeouts.controlPlaneComponentHealthCheck", convert: unused(noSuchWait)},
		{name: "timeouts.etcdAPICall", convert: unused(noSuchWait)},
		{name: "timeouts.upgradeManifests", convert: unused(noSuchWait)},

		{name: "token", secret: true, until: alpha, elsewhere: nested},
		{name: "tlsBootstrapToken", secret: true, until: alpha, elsewhere: nested},
		{name: "discoveryFile", until: alpha, elsewhere: nested},
		{name: "discoveryToken", secret: true, until: alpha, elsewhere: nested},
		{name: "discoveryTokenAPIServers", until: alpha, elsewhere: nested},
		{name: "discoveryTokenCACertHashes", until: alpha, elsewhere: nested},
		{name: "discoveryTokenUnsafeSkipCAVerification", until: alpha, elsewhere: nested},
		{name: "discoveryTimeout", until: alpha, elsewhere: nested, convert: movedTo("discovery", "timeout")},
		{name: "apiEndpoint", until: alpha, convert: unused("it is for a control plane")},
		{name: "clusterName", until: alpha, convert: refused("remove it, as kubeadm's own conversion requires")},
		{name: "featureGates", until: alpha, convert: refused("remove it, as kubeadm's own conversion requires")},
	}
}

func nestedFields(c *converter, e field) { c.read(e.Value, e.at) }

func sameSection(c *converter, e field) {
	c.section(e.at.Field, e.Key)
	c.read(e.Value, e.at)
}

func sameField(c *converter, e field) { c.put(e.at.Field, e.Value, e) }

func movedTo(to ...string) func(*converter, field) {
	return func(c *converter, e field) { c.put(to, e.Value, e) }
}

// unused is for a field that makes no difference to the node.
func unused(why string) func(*converter, field) {
	return func(c *converter, e field) {
		if !isEmpty(e.Value) {
			c.Warn(e.at, "is not used: %s", why)
		}
	}
}

// refused is for a field that kubeadm would have changed the node for.
func refused(instead string) func(*converter, field) {
	return func(c *converter, e field) {
		if !isEmpty(e.Value) {
			c.Fail(e.at, "is not supported; %s", instead)
		}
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
	if !c.Expect(e.Value, yaml.SequenceNode, e.at) {
		return
	}
	convert := unused("a worker's join by the agent has no such phases")
	for _, phase := range e.Value.Content {
		if strings.HasPrefix(document.Target(phase).Value, "kubelet") {
			convert = refused("leave steps out with --skip; `agent steps` lists them")
		}
	}
	convert(c, e)
}
