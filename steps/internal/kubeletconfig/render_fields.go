package kubeletconfig

import (
	"cmp"
	"maps"
)

// The config fields that more than one rule looks at.
const (
	fieldCgroupDriver    = "cgroupDriver"
	fieldEvictionHard    = "evictionHard"
	fieldMergeEviction   = "mergeDefaultEvictionSettings"
	fieldGates           = "featureGates"
	fieldProviderID      = "providerID"
	fieldResolvConf      = "resolvConf"
	fieldRotate          = "rotateCertificates"
	fieldRuntimeEndpoint = "containerRuntimeEndpoint"
	fieldServingCert     = "tlsCertFile"
	fieldServingKey      = "tlsPrivateKeyFile"
	fieldTaints          = "registerWithTaints"
)

// agentHandles is true for the fields that work with every kubelet, because the agent acts on them.
func agentHandles(field string) bool { return field == fieldTaints || field == fieldMergeEviction }

// layerFields builds the config file. Each layer wins over those before it.
func (r *renderer) layerFields() error {
	cluster, clusterErr := newDocument(r.ClusterConfig)
	extra, extraErr := newDocument(r.ExtraConfig)
	user, userErr := newDocument(r.Config.Kubelet.Config)
	for _, layer := range []document{r.usable(cluster), r.nodeFields(), r.usable(extra)} {
		r.fields.overlay(layer)
	}
	patched, patchErr := r.fields.patched(r.Config)
	if patchErr != nil && r.ClusterUnknown {
		r.warnf("unknown offline: %v", patchErr)
		patchErr = nil
	}
	r.fields = patched
	r.fields.overlay(user)
	delete(r.fields, "apiVersion")
	delete(r.fields, "kind")
	return cmp.Or(clusterErr, extraErr, patchErr, userErr)
}

// defaultFields holds only fields and values that every supported kubelet has.
func defaultFields() document {
	return document{
		"authentication": map[string]any{
			"anonymous": map[string]any{"enabled": false},
			"webhook":   map[string]any{"enabled": true},
		},
		"authorization": map[string]any{"mode": "Webhook"},
		"readOnlyPort":  0,
		"tlsMinVersion": "VersionTLS12",
		"tlsCipherSuites": []any{
			"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
			"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
			"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
		},
		"clusterDomain": "cluster.local",
		"clusterDNS":    []any{"10.0.0.10"},
	}
}

// nodeFields holds what depends on this machine, and so is never taken from the cluster. A nil
// removes the cluster's value.
func (r *renderer) nodeFields() document {
	fields := document{
		"authentication":       map[string]any{"x509": map[string]any{"clientCAFile": orNil(r.Paths.CA)}},
		"staticPodPath":        orNil(r.Paths.Manifests),
		"imageServiceEndpoint": nil,
		fieldRuntimeEndpoint:   nil,
		fieldProviderID:        nil,
		fieldResolvConf:        r.resolvConf(),
		fieldServingCert:       orNil(r.Paths.ServingCert),
		fieldServingKey:        orNil(r.Paths.ServingKey),
		// Whoever issued a ready certificate renews it: the cluster may not approve its requests.
		fieldRotate: r.Paths.BootstrapKubeconfig != "",
	}
	if r.Paths.Kubeconfig == "" {
		// A standalone kubelet has no API server to ask, so it admits any certificate from the CA.
		// Every node has one: keep them out.
		fields.overlay(document{
			"address":        "127.0.0.1",
			"authentication": map[string]any{"webhook": map[string]any{"enabled": false}},
			"authorization":  map[string]any{"mode": "AlwaysAllow"},
		})
	}
	if r.ClusterUnknown {
		fields["clusterDNS"], fields["clusterDomain"] = nil, nil
	}
	if ip := r.Config.Cluster.DNSIP; ip != "" {
		fields["clusterDNS"] = []any{ip}
	}
	if r.Windows {
		fields["cgroupsPerQOS"] = false
		fields["volumePluginDir"], fields["podLogsDir"] = nil, nil
	} else if r.CgroupDriver != "" {
		fields[fieldCgroupDriver] = r.CgroupDriver
	}
	return fields
}

// ResolvedFile is systemd-resolved's list of upstream servers.
const ResolvedFile = "/run/systemd/resolve/resolv.conf"

// resolvConf keeps the cluster's choice. It is no choice if it is kubelet's default, or only tells
// what kind of machine the cluster was made on.
func (r *renderer) resolvConf() any {
	path, stated := r.ClusterConfig[fieldResolvConf].(string)
	if !stated || path == "/etc/resolv.conf" || path == ResolvedFile && !r.HasResolvedFile ||
		r.Windows && isLinuxPath(path) {
		return orNil(r.ResolvConf)
	}
	return path
}

func orNil(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// usable removes what this kubelet cannot take from a layer that was not written for it.
func (r *renderer) usable(layer document) document {
	maps.DeleteFunc(layer, func(name string, _ any) bool {
		tooNew := laterFields()[name].notYet(r.Version) && !agentHandles(name)
		return layer[name] == nil || r.Windows && isLinuxSetting(name) || tooNew
	})
	gates := layer.section(fieldGates)
	for _, name := range sortedKeys(gates) {
		if on, ok := gates[name].(bool); ok && !acceptsGate(r.Version, name, on) {
			r.warnf("kubelet %s does not take the cluster's feature gate %s=%t, so it is dropped", r.Version, name, on)
			delete(gates, name)
		}
	}
	return layer
}

// dropRemovedGates leaves the flag as it was written unless a gate has to go.
func (r *renderer) dropRemovedGates() {
	inFile := r.fields.section(fieldGates)
	maps.DeleteFunc(inFile, func(name string, _ any) bool { return knownGates()[name].removed(r.Version) })
	if len(inFile) == 0 {
		delete(r.fields, fieldGates)
	}
	written, kept := splitPairs(r.flags[flagFeatureGates]), map[string]bool{}
	for name, value := range written {
		if !knownGates()[name].removed(r.Version) {
			kept[name] = isTrue(value)
		}
	}
	if len(kept) < len(written) {
		delete(r.flags, flagFeatureGates)
		r.flags.setDefault(flagFeatureGates, joinPairs(kept))
	}
}

// switchOffByDefault gives way to the user's value for a feature gate, in the file or in the flag.
func (r *renderer) switchOffByDefault(gate string) {
	if optionsOf(r.Config).gate(gate) == "" {
		r.fields.overlay(document{fieldGates: map[string]any{gate: false}})
	}
}
