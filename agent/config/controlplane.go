package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ControlPlane describes a control-plane member.
type ControlPlane struct {
	CAKey        Value             `json:"caKey,omitzero" config:"secret" jsonschema:"The private key of cluster.ca, written to ca.key."`
	APIServerKey Value             `json:"apiServerKey,omitzero" config:"secret" jsonschema:"The private key of cluster.apiServerCert, written to apiserver.key."`
	Etcd         Etcd              `json:"etcd,omitzero" jsonschema:"This node's etcd member, or an external etcd."`
	Aggregation  Aggregation       `json:"aggregation,omitzero" jsonschema:"The proxy certificates for aggregated APIs."`
	Admin        Admin             `json:"admin,omitzero" jsonschema:"The administrator's credentials, for host.adminUser's kubeconfig and for setting labels."`
	KMSService   string            `json:"kmsService,omitempty" jsonschema:"A KMS plugin's service, started before kubelet."`
	Services     []string          `json:"services,omitempty" jsonschema:"Services to start once the API answers, such as aks-engine's label-nodes."`
	RoleLabels   map[string]string `json:"roleLabels,omitempty" jsonschema:"Labels that mark the node as a control plane. They replace the default ones, and may be ones that kubelet cannot set."`
	Addons       Addons            `json:"addons,omitzero" jsonschema:"The files in /etc/kubernetes/addons whose placeholders to fill."`
	SkipAPIWait  bool              `json:"skipAPIWait,omitempty" jsonschema:"Succeed without waiting for the API server, and set no label through it."`
	Timeout      Duration          `json:"timeout,omitempty" jsonschema:"How long etcd, and then the API server, may each take to answer. Default: 10m."`
}

// Aggregation describes the certificates with which API servers call aggregated APIs.
type Aggregation struct {
	Enabled bool  `json:"enabled,omitempty" jsonschema:"Write proxy-ca.crt, proxy.crt and proxy.key. Unless they are given here, the members agree on them."`
	CA      Value `json:"ca,omitzero" jsonschema:"The proxy CA's certificate. Not the cluster's CA."`
	Cert    Value `json:"cert,omitzero" jsonschema:"The proxy's client certificate."`
	Key     Value `json:"key,omitzero" config:"secret" jsonschema:"Its private key."`
}

// Admin is the cluster administrator's identity.
type Admin struct {
	Cert        Value  `json:"cert,omitzero" jsonschema:"The administrator's client certificate."`
	Key         Value  `json:"key,omitzero" config:"secret" jsonschema:"Its private key."`
	Server      string `json:"server,omitempty" jsonschema:"The https URL in the kubeconfig. Default: cluster.apiServer."`
	ClusterName string `json:"clusterName,omitempty" jsonschema:"The name of the kubeconfig's cluster and context. Default: kubernetes."`
}

// Addons names the add-ons whose files have placeholders.
type Addons struct {
	ClusterAutoscaler bool `json:"clusterAutoscaler,omitempty" jsonschema:"Fill in the cluster autoscaler's credentials."`
	ACIConnector      bool `json:"aciConnector,omitempty" jsonschema:"Fill in the ACI connector's credentials, and give it a certificate."`
	AzurePolicy       bool `json:"azurePolicy,omitempty" jsonschema:"Fill in Azure Policy's resource ID, and exempt kube-system from it."`
}

var controlPlaneService = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9:_.@-]*$`)

func (p *ControlPlane) validate(c *NodeConfig, at Field) Findings {
	found := slices.Concat(checkPEM(c, at.Child("caKey"), p.CAKey), checkPEM(c, at.Child("apiServerKey"), p.APIServerKey))
	if c.Role != RoleControlPlane && !reflect.ValueOf(*p).IsZero() && !c.Undecodable(Field{"role"}) {
		found = append(found, c.Warnf(at, "is ignored unless role is control-plane"))
	}
	if c.Role == RoleControlPlane {
		found = append(found, p.checkClusterFields(c, at)...)
	}
	if p.KMSService != "" && !controlPlaneService.MatchString(p.KMSService) {
		found = append(found, c.Errorf(at.Child("kmsService"), "must be a service's name"))
	}
	for i, name := range p.Services {
		if !controlPlaneService.MatchString(name) {
			found = append(found, c.Errorf(at.Child("services").Index(i), "must be a service's name"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.RoleLabels)) {
		if faults := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(p.RoleLabels[key])); len(faults) > 0 {
			found = append(found, c.Errorf(at.Child("roleLabels", key), "is not a valid label: %s", faults[0]))
		}
	}
	return found
}

// checkClusterFields requires the settings under cluster that the section relies on.
func (p *ControlPlane) checkClusterFields(c *NodeConfig, at Field) Findings {
	var found Findings
	require := func(name string, isSet, needed bool, by ...string) {
		if needed && !isSet {
			found = append(found, c.Errorf(at.Child(by...), "needs cluster.%s", name))
		}
	}
	require("ca", c.Cluster.CA.IsSet(), p.CAKey.IsSet(), "caKey")
	require("ca", c.Cluster.CA.IsSet(), p.Admin.Cert.IsSet(), "admin")
	require("ca", c.Cluster.CA.IsSet(), p.Etcd.IsLocal() && !p.Etcd.CA.IsSet(), "etcd")
	require("apiServerCert", c.Cluster.APIServerCert.IsSet(), p.APIServerKey.IsSet(), "apiServerKey")
	require("apiServer", c.Cluster.APIServer != "", p.Admin.Cert.IsSet() && !c.Kubelet.Unmanaged, "admin")
	return found
}

func (a *Aggregation) validate(c *NodeConfig, at Field) Findings {
	found := checkTogether(c, at, namedPEM{"ca", a.CA}, namedPEM{"cert", a.Cert}, namedPEM{"key", a.Key})
	switch {
	case !a.Enabled && a.CA.IsSet():
		found = append(found, c.Warnf(at, "is ignored unless enabled is true"))
	case a.Enabled && !a.CA.IsSet() && !c.ControlPlane.CAKey.IsSet() && c.Role == RoleControlPlane:
		found = append(found, c.Errorf(at, "needs ca, cert and key, or controlPlane.caKey to derive them from"))
	}
	return found
}

func (a *Admin) validate(c *NodeConfig, at Field) Findings {
	found := checkTogether(c, at, namedPEM{"cert", a.Cert}, namedPEM{"key", a.Key})
	if a.Server != "" && !isHTTPS(a.Server) {
		found = append(found, c.Errorf(at.Child("server"), "must be an https URL, such as https://192.0.2.1:6443"))
	}
	return found
}

type namedPEM struct {
	name  string
	value Value
}

// checkTogether checks values that are of no use without each other.
func checkTogether(c *NodeConfig, at Field, values ...namedPEM) Findings {
	given := slices.IndexFunc(values, func(v namedPEM) bool { return v.value.IsSet() })
	var found Findings
	for _, v := range values {
		if given >= 0 && !v.value.IsSet() {
			found = append(found, c.Errorf(at.Child(v.name), "is required with %s", values[given].name))
		}
		found = append(found, checkPEM(c, at.Child(v.name), v.value)...)
	}
	return found
}

func isHTTPS(text string) bool {
	u := parseURL(text)
	return u != nil && u.Scheme == "https" && u.User == nil
}
