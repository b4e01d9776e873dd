package config

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ControlPlane describes a control-plane member.
type ControlPlane struct {
	CAKey        Value             `json:"caKey,omitzero" config:"secret" form:"pem" jsonschema:"The private key of cluster.ca, written to ca.key."`
	APIServerKey Value             `json:"apiServerKey,omitzero" config:"secret" form:"pem" jsonschema:"The private key of cluster.apiServerCert, written to apiserver.key."`
	Etcd         Etcd              `json:"etcd,omitzero" jsonschema:"This node's etcd member, or an external etcd."`
	Aggregation  Aggregation       `json:"aggregation,omitzero" jsonschema:"The proxy certificates for aggregated APIs."`
	Admin        Admin             `json:"admin,omitzero" jsonschema:"The administrator's credentials, for host.adminUser's kubeconfig and for setting labels."`
	KMSService   string            `json:"kmsService,omitempty" form:"plainService" jsonschema:"A KMS plugin's service, started before kubelet."`
	Services     []string          `json:"services,omitempty" form:"plainService" jsonschema:"Services to start once the API answers, such as aks-engine's label-nodes."`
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
	Server      string `json:"server,omitempty" form:"apiServer" jsonschema:"The https URL in the kubeconfig. Default: cluster.apiServer."`
	ClusterName string `json:"clusterName,omitempty" jsonschema:"The name of the kubeconfig's cluster and context. Default: kubernetes."`
}

// Addons names the add-ons whose files have placeholders.
type Addons struct {
	ClusterAutoscaler bool `json:"clusterAutoscaler,omitempty" jsonschema:"Fill in the cluster autoscaler's credentials."`
	ACIConnector      bool `json:"aciConnector,omitempty" jsonschema:"Fill in the ACI connector's credentials, and give it a certificate."`
	AzurePolicy       bool `json:"azurePolicy,omitempty" jsonschema:"Fill in Azure Policy's resource ID, and exempt kube-system from it."`
}

func (p *ControlPlane) validate(at checker) {
	if at.config.Role == RoleControlPlane {
		p.checkClusterFields(at)
	} else if !at.config.Undecodable(Field{"role"}) {
		at.warnIf(!reflect.ValueOf(*p).IsZero(), "is ignored unless role is control-plane")
	}
	for _, key := range slices.Sorted(maps.Keys(p.RoleLabels)) {
		faults := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(p.RoleLabels[key]))
		if len(faults) > 0 {
			at.field("roleLabels", key).fail("is not a valid label: %s", faults[0])
		}
	}
}

// checkClusterFields requires the settings under cluster that the section relies on.
func (p *ControlPlane) checkClusterFields(at checker) {
	cluster, hasAdmin := at.config.Cluster, p.Admin.Cert.IsSet()
	if !cluster.CA.IsSet() {
		at.field("caKey").require(!p.CAKey.IsSet(), "needs cluster.ca")
		at.field("admin").require(!hasAdmin, "needs cluster.ca")
		at.field("etcd").require(!p.Etcd.IsLocal() || p.Etcd.CA.IsSet(), "needs cluster.ca")
	}
	if p.APIServerKey.IsSet() {
		at.field("apiServerKey").require(cluster.APIServerCert.IsSet(), "needs cluster.apiServerCert")
	}
	if hasAdmin && !at.config.Kubelet.Unmanaged {
		at.field("admin").require(cluster.APIServer != "", "needs cluster.apiServer")
	}
}

func (a *Aggregation) validate(at checker) {
	at.together(namedPEM{"ca", a.CA}, namedPEM{"cert", a.Cert}, namedPEM{"key", a.Key})
	at.warnIf(!a.Enabled && a.CA.IsSet(), "is ignored unless enabled is true")
	if a.Enabled && !a.CA.IsSet() && at.config.Role == RoleControlPlane {
		at.require(at.config.ControlPlane.CAKey.IsSet(), "needs ca, cert and key, or controlPlane.caKey to derive them from")
	}
}

func (a *Admin) validate(at checker) { at.together(namedPEM{"cert", a.Cert}, namedPEM{"key", a.Key}) }
