package kubeadm

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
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
	alpha      = "v1alpha3"
	same       = "(the same name)"
	nested     = "; it moved under discovery"
	noImages   = "the agent pulls no images"
	noSuchWait = "the agent has no such wait"
)

// Why a field, or the flag that stands for it, is not used.
const (
	NoPreflight = "the agent does not run kubeadm's preflight checks"
	NoPhases    = "the agent has steps, not phases; `agent steps` lists them"
)

var patchDirectoryField = config.Field{"kubelet", "patchDirectory"}

var rules = []rule{
	{name: "apiVersion"},
	{name: "kind"},
	{name: "caCertPath", convert: (*converter).caCertPath},
	{name: "controlPlane", convert: (*converter).controlPlane},
	{name: "dryRun", since: "v1beta4", convert: (*converter).dryRun},
	{name: "skipPhases", since: "v1beta3", convert: (*converter).skipPhases},
	{name: "patches", since: "v1beta3", section: true},
	{name: "patches.directory", convert: func(c *converter, e field) { c.putPath(patchDirectoryField, e) }},

	{name: "nodeRegistration", section: true},
	{name: "nodeRegistration.name"},
	{name: "nodeRegistration.criSocket"},
	{name: "nodeRegistration.taints"},
	{name: "nodeRegistration.kubeletExtraArgs", convert: (*converter).readFlags},
	{name: "nodeRegistration.ignorePreflightErrors", unused: NoPreflight},
	{name: "nodeRegistration.imagePullPolicy", unused: noImages},
	{name: "nodeRegistration.imagePullSerial", unused: noImages},

	{name: "discovery", since: "v1beta1", section: true, to: same},
	{name: "discovery.bootstrapToken", section: true, to: same},
	{name: "discovery.bootstrapToken.token", secret: true, to: same},
	{name: "discovery.bootstrapToken.apiServerEndpoint", to: same},
	{name: "discovery.bootstrapToken.caCertHashes", to: same},
	{name: "discovery.bootstrapToken.unsafeSkipCAVerification", convert: (*converter).skipVerification},
	{name: "discovery.file", section: true, to: same},
	{name: "discovery.file.kubeConfigPath", convert: (*converter).discoveryFile},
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
	if isSet(e.Value) {
		c.Fail(e.at, "is not supported; only a worker can join from a %s", JoinKind)
	}
}

// caCertPath leaves out kubeadm's default, where every node that joins has the CA.
func (c *converter) caCertPath(e field) {
	if !slices.Contains([]string{"/etc/kubernetes/pki/ca.crt", "C:/etc/kubernetes/pki/ca.crt"}, e.Value.Value) {
		c.put(config.Field{"discovery", "caCertPath"}, e.Value, e)
	}
}

func (c *converter) dryRun(e field) {
	if c.Expect(e.Value, yaml.ScalarNode, e.at) && !isEmpty(e.Value) {
		c.changesNothing(e)
	}
}

// changesNothing keeps the daemon, or a run that is not dry, from joining a node against the file's wish.
func (c *converter) changesNothing(e field) {
	if c.Source.DryRun {
		c.Warn(e.at, "makes the join a dry run")
	} else {
		c.Fail(e.at, "makes the join a dry run; remove it, or pass --dry-run")
	}
}

func (c *converter) skipPhases(e field) {
	switch {
	case !c.Expect(e.Value, yaml.SequenceNode, e.at):
	case slices.Contains(texts(e.Value), JoinPhase):
		c.changesNothing(e)
	case !isEmpty(e.Value):
		c.Warn(e.at, "is not used: %s", NoPhases)
	}
}

func (c *converter) discoveryFile(e field) {
	if c.Source.JoinDir == "" || strings.Contains(e.Value.Value, "://") {
		c.put(e.at.Field, e.Value, e)
	} else {
		c.putPath(e.at.Field, e)
	}
}

// putPath starts a relative path where kubeadm would under `agent join`, and otherwise at the file's folder.
func (c *converter) putPath(to config.Field, e field) {
	if !c.Expect(e.Value, yaml.ScalarNode, e.at) {
		return
	}
	base := document.Source{Dir: cmp.Or(c.Source.JoinDir, c.Source.Dir)}
	if path, err := base.Abs(e.Value.Value); c.FailOn(e.at, err) {
		c.put(to, text(path, e.Value.Line), e)
	}
}
