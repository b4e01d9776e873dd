package host

import (
	"path"
	"regexp"
	"runtime"
	"strings"
)

// OS is an operating system that a node may run.
type OS string

// The supported systems.
const (
	Linux   OS = "linux"
	Windows OS = "windows"
)

// Layout says where an OS keeps things. It is the same whichever OS the agent itself runs on.
type Layout struct {
	OS    OS
	Paths Paths
}

// Paths are spelled as the node sees them.
type Paths struct {
	ConfigFile string
	ConfigDir  string
	StateDir   string

	CertDir       string
	CA            string
	ClientCert    string
	ClientKey     string
	APIServerCert string
	ServingCert   string
	ServingKey    string

	CloudConfig       string
	InTreeCloudConfig string
	CloudEnvironment  string
	CloudClientCert   string

	// KubeletBinaries is where to look for kubelet, in order.
	KubeletBinaries     []string
	KubeletConfig       string
	Kubeconfig          string
	BootstrapKubeconfig string
	// JoinedKubeconfig is the one that kubelet writes in a TLS bootstrap, and uses from then on.
	JoinedKubeconfig string
	// PodKubeconfig, where the OS has one, is mounted by cloud-node-manager and so names no other file.
	PodKubeconfig string
	// KubeletCertDir holds the certificates that kubelet gets and rotates itself.
	KubeletCertDir   string
	Manifests        string
	ContainerdConfig string
	// CredentialProviderDirs is where to look for kubelet's registry credential providers, in order.
	CredentialProviderDirs []string

	// ContainerdEndpoint and DockerEndpoint are where the runtimes listen by default.
	ContainerdEndpoint, DockerEndpoint string
	// RootStore, where trusted CAs are not files, names the store that holds them.
	RootStore string
	// PrivateDirs would, left alone, let every user add files and read them.
	PrivateDirs []string
	// DataDirs are filled by the node's other programs.
	DataDirs []string
}

// LayoutOf returns the layout of an OS.
func LayoutOf(os OS) Layout {
	if os == Windows {
		return Layout{OS: os, Paths: windowsPaths()}
	}
	return Layout{OS: Linux, Paths: linuxPaths()}
}

// Local returns the layout of the machine that this process runs on.
func Local() Layout { return LayoutOf(OS(runtime.GOOS)) }

// HasCgroups reports whether kubelet and the runtime must agree on a cgroup driver.
func (l Layout) HasCgroups() bool { return l.OS != Windows }

// IgnoresCase reports whether paths that differ only by letter case are one file.
func (l Layout) IgnoresCase() bool { return l.OS == Windows }

// Join joins path elements with the node's separator.
func (l Layout) Join(elements ...string) string {
	return l.fromSlash(path.Join(l.toSlash(strings.Join(elements, "/"))))
}

// Key is the same for all spellings of a path.
func (l Layout) Key(name string) string {
	if l.IgnoresCase() {
		name = strings.ToLower(name)
	}
	return l.Join(name)
}

// Dir returns all but the last element. The root is its own parent.
func (l Layout) Dir(name string) string {
	dir := path.Dir(l.toSlash(name))
	if l.OS == Windows && strings.HasSuffix(dir, ":") {
		dir += "/"
	}
	return l.fromSlash(dir)
}

// IsAbs reports whether name starts at the node's root or at a drive.
func (l Layout) IsAbs(name string) bool {
	if l.OS == Windows {
		return len(name) >= 3 && l.toSlash(name)[1:3] == ":/"
	}
	return path.IsAbs(name)
}

// Windows drops a dot or a space at the end of a name, and takes some names for devices in any folder.
var windowsAlias = regexp.MustCompile(`(?i)[. ](\\|$)|\\(con|prn|aux|nul|com[1-9]|lpt[1-9])(\\|$)`)

// IsAlias reports whether the OS would take a clean path for another file, or for a device.
func (l Layout) IsAlias(name string) bool { return l.OS == Windows && windowsAlias.MatchString(name) }

// Executable returns the name under which dir holds a program, or "" if it does not.
func (v View) Executable(dir, program string) string {
	if v.OS == Windows {
		program += ".exe"
	}
	info, err := v.Files.Stat(v.Join(dir, program))
	if err != nil || info.IsDir || v.OS != Windows && info.Mode&0o111 == 0 {
		return ""
	}
	return program
}

// belowRoot returns name with slashes and without C:. Another drive is a folder, such as drive-d.
func (l Layout) belowRoot(name string) string {
	if l.OS == Windows && l.IsAbs(name) {
		drive := strings.ToLower(name[:1])
		if name = name[2:]; drive != "c" {
			name = "/drive-" + drive + name
		}
	}
	return l.toSlash(name)
}

func (l Layout) toSlash(name string) string {
	if l.OS == Windows {
		return strings.ReplaceAll(name, `\`, "/")
	}
	return name
}

func (l Layout) fromSlash(name string) string {
	if l.OS == Windows {
		return strings.ReplaceAll(name, "/", `\`)
	}
	return name
}

// linuxPaths are aks-engine's, so that existing manifests and runbooks work.
func linuxPaths() Paths {
	const certs = "/etc/kubernetes/certs"
	return Paths{
		ConfigFile: "/etc/azure-node-agent/config.yaml",
		ConfigDir:  "/etc/azure-node-agent/config.d",
		StateDir:   "/var/lib/azure-node-agent",

		CertDir:       certs,
		CA:            certs + "/ca.crt",
		ClientCert:    certs + "/client.crt",
		ClientKey:     certs + "/client.key",
		APIServerCert: certs + "/apiserver.crt",
		ServingCert:   certs + "/kubeletserver.crt",
		ServingKey:    certs + "/kubeletserver.key",

		CloudConfig:       "/etc/kubernetes/azure.json",
		InTreeCloudConfig: "/etc/kubernetes/in-tree-azure.json",
		CloudEnvironment:  "/etc/kubernetes/azurestackcloud.json",
		CloudClientCert:   "/etc/kubernetes/k8s_auth_certificate.pfx",

		KubeletBinaries:     []string{"/usr/local/bin/kubelet", "/usr/bin/kubelet", "/opt/bin/kubelet"},
		KubeletConfig:       "/var/lib/kubelet/config.yaml",
		Kubeconfig:          "/var/lib/kubelet/kubeconfig",
		BootstrapKubeconfig: "/var/lib/kubelet/bootstrap-kubeconfig",
		JoinedKubeconfig:    "/var/lib/kubelet/kubeconfig",
		KubeletCertDir:      "/var/lib/kubelet/pki",
		Manifests:           "/etc/kubernetes/manifests",
		ContainerdConfig:    "/etc/containerd/config.toml",

		CredentialProviderDirs: []string{"/var/lib/kubelet/credential-provider"},

		ContainerdEndpoint: "unix:///run/containerd/containerd.sock",
		DockerEndpoint:     "unix:///var/run/docker.sock",
		DataDirs:           []string{"/var/lib/containerd", "/var/lib/docker", "/var/lib/etcddisk", "/var/log"},
	}
}

// RolloutTurn is the file that the daemon keeps for as long as the node has a turn in a rollout.
func (l Layout) RolloutTurn() string { return l.Join(l.Paths.StateDir, "rollout.json") }
