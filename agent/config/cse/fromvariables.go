package cse

import (
	"fmt"
	"strings"

	"azure-node-agent/agent/config"
)

const clientKey = "KUBELET_PRIVATE_KEY"

// isLaterRelease tells the variables of 2021 and after from those of 2020. The script's defaults changed with them.
func (r *reader) isLaterRelease() bool {
	return r.has("ENABLE_MULTIPLE_STANDARD_LOAD_BALANCERS") || r.has("MS_APT_REPO")
}

func (r *reader) nodeConfig() *config.NodeConfig {
	cfg := &config.NodeConfig{
		Role:        config.RoleWorker,
		Cluster:     config.Cluster{APIServerCert: r.reference("APISERVER_PUBLIC_KEY")},
		Credentials: config.Credentials{ClientKey: r.reference(clientKey)},
		Kubelet: config.Kubelet{
			Version:   strings.TrimSuffix(r.text("KUBERNETES_VERSION"), "-azs"),
			Unmanaged: true,
		},
		CloudProvider: r.cloudProvider(),
		SuccessMarker: markerPath,
		Host:          r.host(),
		Network:       r.network(),
	}
	// The script takes any text at all, "false" too, to mean a control plane.
	if r.text("MASTER_NODE") != "" {
		cfg.Role, cfg.ControlPlane = config.RoleControlPlane, r.controlPlane()
	}
	return cfg
}

func (r *reader) host() config.Host {
	host := config.Host{
		AdminUser: r.text("ADMINUSER"),
		Journal:   config.Journal{ForwardToSyslog: true},
		RPC:       true,
		Chrony:    r.isLaterRelease(),
		Monitors:  true,
		GPU:       r.enabled("GPU_NODE"),
	}
	if r.text("AUDITD_ENABLED") != "" {
		host.Auditd = new(r.enabled("AUDITD_ENABLED"))
	}
	return host
}

func (r *reader) network() config.Network {
	network := config.Network{
		Plugin: config.NetworkPlugin(r.text("NETWORK_PLUGIN")),
		Policy: config.NetworkPolicy(r.text("NETWORK_POLICY")),
		DHCPv6: r.enabled("IS_IPV6_ENABLED") || r.enabled("IS_IPV6_DUALSTACK_FEATURE_ENABLED"),

		RemoveDockerBridge: r.isLaterRelease() && r.is("CONTAINER_RUNTIME", "containerd"),
	}
	hasPolicy := network.Policy != "" && network.Policy != config.PolicyNone
	switch mode := config.NetworkMode(r.text("NETWORK_MODE")); {
	case network.Plugin != config.PluginAzure:
	case network.Policy == config.PolicyCalico:
		network.Mode = config.ModeTransparent
	case r.isLaterRelease() && mode == config.ModeBridge:
		network.Mode = config.ModeBridge
	case r.isLaterRelease() || mode == config.ModeTransparent && !hasPolicy:
		network.Mode = config.ModeTransparent
	}
	return network
}

func (r *reader) controlPlane() config.ControlPlane {
	return config.ControlPlane{
		CAKey:        r.reference("CA_PRIVATE_KEY"),
		APIServerKey: r.reference("APISERVER_PRIVATE_KEY"),
		Etcd:         r.etcd(),
		Aggregation:  config.Aggregation{Enabled: r.enabled("ENABLE_AGGREGATED_APIS")},
		Admin: config.Admin{
			Cert:        r.reference("KUBECONFIG_CERTIFICATE"),
			Key:         r.reference("KUBECONFIG_KEY"),
			Server:      r.text("KUBECONFIG_SERVER"),
			ClusterName: r.text("MASTER_FQDN"),
		},
		RoleLabels: map[string]string{
			"kubernetes.azure.com/role":      "master",
			"kubernetes.io/role":             "master",
			"node-role.kubernetes.io/master": "",
		},
		Addons: config.Addons{
			ClusterAutoscaler: r.enabled("CLUSTER_AUTOSCALER_ADDON"),
			ACIConnector:      r.enabled("ACI_CONNECTOR_ADDON"),
		},
		SkipAPIWait: r.enabled("NO_OUTBOUND"),
	}
}

func (r *reader) etcd() config.Etcd {
	etcd := config.Etcd{
		ServerCert: r.reference("ETCD_SERVER_CERTIFICATE"),
		ServerKey:  r.reference("ETCD_SERVER_PRIVATE_KEY"),
		ClientCert: r.reference("ETCD_CLIENT_CERTIFICATE"),
		ClientKey:  r.reference("ETCD_CLIENT_PRIVATE_KEY"),
	}
	if cosmos := r.text("COSMOS_URI"); cosmos != "" {
		etcd.Endpoints = []string{"https://" + cosmos + ":2379"}
		return etcd
	}
	const certsName, keysName = "ETCD_PEER_CERTIFICATES", "ETCD_PEER_PRIVATE_KEYS"
	certs, keys := r.list(certsName), r.list(keysName)
	switch {
	case len(certs) == 0:
		r.fail(certsName, "must list each member's certificate, as [a,b,c], unless COSMOS_URI is set")
	case len(keys) != len(certs):
		r.fail(keysName, "has %d entries, and %s has %d; give one for each member", len(keys), certsName, len(certs))
	default:
		for i := range certs {
			etcd.Members = append(etcd.Members, config.EtcdMember{
				PeerCert: r.derived(fmt.Sprintf("ETCD_PEER_CERTIFICATE_%d", i), certs[i]),
				PeerKey:  r.derived(fmt.Sprintf("ETCD_PEER_PRIVATE_KEY_%d", i), keys[i]),
			})
		}
	}
	etcd.Unmanaged = true
	return etcd
}

// list reads a JSON array of base64, with or without the quotes that a shell strips.
func (r *reader) list(name string) []string {
	const wrapping = "[]\" \t\n"
	text := strings.Trim(r.text(name), wrapping)
	if text == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.Trim(item, wrapping)
	}
	return items
}
