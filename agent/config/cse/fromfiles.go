package cse

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
)

const (
	// serverPlaceholder stands in a scale-set master's kubeconfig for its own address.
	serverPlaceholder = "<SERVERIP>"
	stackMTU          = 1350
)

// describe returns the settings that aks-engine's templates put in files rather than in variables.
func (c conversion) describe(f *files) (*config.NodeConfig, config.Findings) {
	paths := c.node.Paths
	cfg := &config.NodeConfig{
		Cluster:     config.Cluster{CA: config.Value{File: paths.CA}},
		Credentials: config.Credentials{ClientCert: config.Value{File: paths.ClientCert}},
		Sysctls:     parseSysctls(f.whole[sysctlPath]),
	}
	f.describeKubelet(cfg)
	// Docker was kubelet's default, so aks-engine names no runtime for it.
	if _, named := cfg.Kubelet.Flags["--container-runtime"]; !named && c.is("CONTAINER_RUNTIME", "docker") {
		cfg.Kubelet.Flags["--container-runtime"] = "docker"
	}
	if path := f.cloudEnvironment(); path != "" {
		c.describeStack(cfg, path)
	}
	findings := f.describeAPIServer(cfg)
	if c.config.Role == config.RoleControlPlane {
		c.describeControlPlane(cfg, f)
		return cfg, findings
	}
	return cfg, append(findings, f.describeCloudConfig(cfg)...)
}

func (f *files) describeAPIServer(cfg *config.NodeConfig) config.Findings {
	path := f.node.Paths.Kubeconfig
	text, whole := f.whole[path]
	if !whole {
		return nil
	}
	switch server := currentServer(text); {
	case server == serverPlaceholder:
	case strings.HasPrefix(server, "https://"):
		cfg.Cluster.APIServer = server
	default:
		return config.Findings{{
			Severity: config.SeverityError, File: path,
			Message: "is not a kubeconfig whose current context has an https server; correct it in the VM's custom data",
		}}
	}
	return nil
}

func currentServer(text string) string {
	var kubeconfig clientcmdv1.Config
	if yaml.Unmarshal([]byte(text), &kubeconfig) != nil {
		return ""
	}
	current := slices.IndexFunc(kubeconfig.Contexts,
		func(c clientcmdv1.NamedContext) bool { return c.Name == kubeconfig.CurrentContext })
	for _, cluster := range kubeconfig.Clusters {
		if len(kubeconfig.Clusters) == 1 || current >= 0 && cluster.Name == kubeconfig.Contexts[current].Context.Cluster {
			return cluster.Cluster.Server
		}
	}
	return ""
}

// describeCloudConfig follows cloud-init's signal for azure.json: needs_azure.json, or in 2020 a
// stub in the file's own place. The first run replaces that stub, so a real azure.json stands for
// it, until kubelet's flags show that the pool has opted out.
func (f *files) describeCloudConfig(cfg *config.NodeConfig) config.Findings {
	if _, whole := f.whole[defaultsPath]; !whole {
		return nil
	}
	path, flags := f.node.Paths.CloudConfig, cfg.Kubelet.Flags
	provider, hasProvider := flags["--cloud-provider"]
	readers := []string{flags["--cloud-config"], flags["--azure-container-registry-config"]}
	optedOut := hasProvider && provider == "" && readers[0] == "" && readers[1] == ""

	text, _ := f.read(path)
	exists := f.node.Exists(path)
	signalled := exists && !json.Valid([]byte(text)) || f.node.Exists(needsCloudPath)
	if signalled || !optedOut && (exists || f.node.Wrote(path)) {
		cfg.CloudProvider.Write = config.WriteAlways
		return nil
	}
	cfg.CloudProvider.Write = config.WriteNever
	switch {
	case slices.Contains(readers, path):
		return warning(defaultsPath, "names "+path+", but cloud-init wrote neither that nor "+needsCloudPath+
			"; to get one, set cloudProvider.write: always in a later layer")
	case exists && !f.node.Wrote(path):
		return warning(path,
			"is not needed by this pool, and may hold credentials; delete it, since the agent removes only what it wrote")
	}
	return nil
}

func warning(path, message string) config.Findings {
	return config.Findings{{Severity: config.SeverityWarning, File: path, Message: message}}
}

// describeStack is for Azure Stack Hub, which may have no IMDS to say what cloud it is.
func (c conversion) describeStack(cfg *config.NodeConfig, environment string) {
	cfg.IMDS.Disabled = true
	cfg.CloudProvider.Config = map[string]config.CloudSetting{"cloud": textSetting(metadata.StackHubCloud)}
	// The agent finds the file at its usual path, and leaves it alone there.
	if environment != c.node.Paths.CloudEnvironment {
		cfg.CloudProvider.Environment = config.Value{File: environment}
	}
	cfg.Network.APIVersion = c.text("NETWORK_API_VERSION")
	if !c.isLaterRelease() {
		cfg.Network.MTU = stackMTU
	}
	if c.node.Exists(stackRootsPath) {
		cfg.TrustedCAs = []config.Value{{File: stackRootsPath}}
	}
}

func (c conversion) describeControlPlane(cfg *config.NodeConfig, f *files) {
	cfg.CloudProvider.Write = config.WriteAlways
	cfg.ControlPlane.Services = f.installed("label-nodes", "untaint-nodes")
	cfg.ControlPlane.Addons.AzurePolicy = c.node.Exists(addonsDir + "azure-policy-deployment.yaml")
	// Images hold the KMS unit whether or not the cluster uses it.
	if kms := f.installed("kms-keyvault-key", "kms"); len(kms) > 0 && c.text("KMS_PROVIDER_VAULT_NAME") != "" {
		cfg.ControlPlane.KMSService = kms[0]
	}
}

var sysctlLine = regexp.MustCompile(`(?m)^[ \t]*(\w[\w./-]*)[ \t]*=[ \t]*(.*?)[ \t]*$`)

// parseSysctls reads a file that arrives too late for systemd to apply it on the first boot.
func parseSysctls(text string) map[string]string {
	matches := sysctlLine.FindAllStringSubmatch(text, -1)
	if matches == nil {
		return nil
	}
	sysctls := map[string]string{}
	for _, match := range matches {
		sysctls[match[1]] = match[2]
	}
	return sysctls
}
