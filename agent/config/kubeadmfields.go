package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// joinRule says what becomes of one field of a JoinConfiguration.
type joinRule struct {
	name string
	// since and until are the first and last versions that have the field. Empty means no bound.
	since, until string
	// convert is nil for a field that is read once the whole document is known.
	convert func(*joiner, joinEntry)
	// elsewhere ends the message for a version that lacks the field.
	elsewhere string
}

func (r joinRule) isIn(version int) bool {
	return version >= slices.Index(joinVersions, r.since) && (r.until == "" || version <= slices.Index(joinVersions, r.until))
}

func findJoinRule(name string) (joinRule, bool) {
	for _, rule := range joinRules() {
		if rule.name == name {
			return rule, true
		}
	}
	return joinRule{}, false
}

func joinRules() []joinRule {
	const (
		alpha      = "v1alpha3"
		nested     = "; it moved under discovery"
		noImages   = "the agent pulls no images"
		noSuchWait = "the agent has no such wait"
	)
	return []joinRule{
		{name: "apiVersion"},
		{name: "kind"},
		{name: "caCertPath", convert: (*joiner).caCertPath},
		{name: "controlPlane", convert: (*joiner).controlPlane},
		{name: "dryRun", since: "v1beta4", convert: refused("pass --dry-run instead")},
		{name: "skipPhases", since: "v1beta3", convert: (*joiner).skipPhases},
		{name: "patches", since: "v1beta3", convert: nestedFields},
		{name: "patches.directory", convert: refused("put kubelet's settings under kubelet.config in a NodeConfig layer")},

		{name: "nodeRegistration", convert: nestedFields},
		{name: "nodeRegistration.name", convert: (*joiner).nodeName},
		{name: "nodeRegistration.criSocket"},
		{name: "nodeRegistration.taints", convert: (*joiner).taints},
		{name: "nodeRegistration.kubeletExtraArgs", convert: (*joiner).extraArgs},
		{name: "nodeRegistration.ignorePreflightErrors", convert: unused("the agent does not run kubeadm's preflight checks")},
		{name: "nodeRegistration.imagePullPolicy", convert: unused(noImages)},
		{name: "nodeRegistration.imagePullSerial", convert: unused(noImages)},

		{name: "discovery", since: "v1beta1", convert: sameSection},
		{name: "discovery.bootstrapToken", convert: sameSection},
		{name: "discovery.bootstrapToken.token", convert: sameField},
		{name: "discovery.bootstrapToken.apiServerEndpoint", convert: sameField},
		{name: "discovery.bootstrapToken.caCertHashes", convert: sameField},
		{name: "discovery.bootstrapToken.unsafeSkipCAVerification", convert: (*joiner).skipVerification},
		{name: "discovery.file", convert: sameSection},
		{name: "discovery.file.kubeConfigPath", convert: sameField},
		{name: "discovery.tlsBootstrapToken", convert: sameField},
		{name: "discovery.timeout", until: "v1beta3", convert: sameField, elsewhere: "; it moved to timeouts.discovery"},

		{name: "timeouts", since: "v1beta4", convert: nestedFields, elsewhere: "; use discovery.timeout"},
		{name: "timeouts.discovery", convert: movedTo("discovery", "timeout")},
		{name: "timeouts.tlsBootstrap", convert: movedTo("kubelet", "waitTimeout")},
		{name: "timeouts.kubeletHealthCheck", convert: unused("timeouts.tlsBootstrap bounds the whole wait for kubelet")},
		{name: "timeouts.kubernetesAPICall", convert: unused("timeouts.discovery bounds the agent's requests")},
		{name: "timeouts.controlPlaneComponentHealthCheck", convert: unused(noSuchWait)},
		{name: "timeouts.etcdAPICall", convert: unused(noSuchWait)},
		{name: "timeouts.upgradeManifests", convert: unused(noSuchWait)},

		{name: "token", until: alpha, elsewhere: nested},
		{name: "tlsBootstrapToken", until: alpha, elsewhere: nested},
		{name: "discoveryFile", until: alpha, elsewhere: nested},
		{name: "discoveryToken", until: alpha, elsewhere: nested},
		{name: "discoveryTokenAPIServers", until: alpha, elsewhere: nested},
		{name: "discoveryTokenCACertHashes", until: alpha, elsewhere: nested},
		{name: "discoveryTokenUnsafeSkipCAVerification", until: alpha, elsewhere: nested},
		{name: "discoveryTimeout", until: alpha, elsewhere: nested, convert: movedTo("discovery", "timeout")},
		{name: "apiEndpoint", until: alpha, convert: unused("it is for a control plane")},
		{name: "clusterName", until: alpha, convert: refused("remove it, as kubeadm's own conversion requires")},
		{name: "featureGates", until: alpha, convert: refused("remove it, as kubeadm's own conversion requires")},
	}
}

func nestedFields(j *joiner, e joinEntry) { j.read(e.value, e.at) }

func sameSection(j *joiner, e joinEntry) {
	j.section(e.at.field, e.key)
	j.read(e.value, e.at)
}

func sameField(j *joiner, e joinEntry) { j.put(e.at.field, e.value, e) }

func movedTo(to ...string) func(*joiner, joinEntry) {
	return func(j *joiner, e joinEntry) { j.put(to, e.value, e) }
}

// unused is for a field that makes no difference to the node.
func unused(why string) func(*joiner, joinEntry) {
	return func(j *joiner, e joinEntry) {
		if !isEmpty(e.value) {
			j.report(SeverityWarning, e.at, "is not used: %s", why)
		}
	}
}

// refused is for a field that kubeadm would have changed the node for.
func refused(instead string) func(*joiner, joinEntry) {
	return func(j *joiner, e joinEntry) {
		if !isEmpty(e.value) {
			j.fail(e.at, "is not supported; %s", instead)
		}
	}
}

func (j *joiner) controlPlane(e joinEntry) {
	// Even an empty map asks for a control plane.
	if e.value.Kind != yaml.ScalarNode || !isEmpty(e.value) {
		j.fail(e.at, "is not supported; only a worker can join from a %s", joinKind)
	}
}

func (j *joiner) caCertPath(e joinEntry) {
	const ours = "/etc/kubernetes/certs/ca.crt"
	switch e.value.Value {
	case ours:
	case "/etc/kubernetes/pki/ca.crt", "C:/etc/kubernetes/pki/ca.crt":
		j.report(SeverityWarning, e.at, "is not used: the agent keeps the CA in %s", ours)
	default:
		j.fail(e.at, "is not supported; remove it, and read the CA from %s", ours)
	}
}

func (j *joiner) skipPhases(e joinEntry) {
	if !j.expect(e.value, yaml.SequenceNode, e.at) {
		return
	}
	convert := unused("a worker's join by the agent has no such phases")
	for _, phase := range e.value.Content {
		if strings.HasPrefix(target(phase).Value, "kubelet") {
			convert = refused("leave steps out with --skip; `agent steps` lists them")
		}
	}
	convert(j, e)
}
