package cse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
)

// The files of aks-engine's that the agent has no path of its own for.
const (
	defaultsPath      = "/etc/default/kubelet"
	kubeletScriptPath = "/opt/azure/containers/kubelet.sh"
	etcdSetupPath     = "/opt/azure/containers/setup-etcd.sh"
	addonsDir         = "/etc/kubernetes/addons/"
	stackRootsPath    = "/var/lib/waagent/Certificates.pem"
	markerPath        = "/opt/azure/containers/provision.complete"
	needsCloudPath    = "/opt/azure/needs_azure.json"
	sysctlPath        = "/etc/sysctl.d/11-aks-engine.conf"
	dockerDropInPath  = "/etc/systemd/system/docker.service.d/exec_start.conf"
	dockerConfigPath  = "/etc/docker/daemon.json"
	// ledgerPath lists the files from which the script has deleted the #EOF line.
	ledgerPath = "/opt/azure/cloud-init-files.paved"
)

// files is one look at what cloud-init has written.
type files struct {
	node host.View
	// whole holds the text of each finished file.
	whole   map[string]string
	pending []unfinished
	paved   []string

	unit     string
	defaults map[string]string
}

type unfinished struct{ path, state string }

func (u unfinished) String() string { return u.path + " " + u.state }

// A finishTest returns what a file still lacks, or "".
type finishTest func(path, text string) string

// lookAt reads the files that the node needs. Cloud-init writes its files in order, and kubelet.sh
// after all that depend on the cluster's settings, so those need only be whole if they are there.
func lookAt(node host.View, plane config.ControlPlane) *files {
	f := &files{node: node, whole: map[string]string{}}
	ledger, _ := node.Files.ReadFile(ledgerPath)
	f.paved = strings.Fields(string(ledger))

	f.require(defaultsPath, f.hasEOF)
	f.defaults = parseEnvironmentFile(f.whole[defaultsPath])
	f.require(node.Paths.Kubeconfig, f.hasEOF)
	f.require(node.Paths.CA, isPEM)
	f.require(node.Paths.ClientCert, isPEM)
	// A folder that stands for the node need not hold the image's files.
	if path, err := f.findUnit("kubelet"); !errors.Is(err, host.ErrUnavailable) {
		f.require(path, startsProgram)
		f.unit = f.whole[path]
	}
	if f.unit == "" || strings.Contains(f.unit, kubeletScriptPath) || node.Exists(kubeletScriptPath) {
		f.require(kubeletScriptPath, f.hasEOF)
	}
	if node.Exists(sysctlPath) {
		f.require(sysctlPath, f.hasEOF)
	}
	if node.Exists(dockerDropInPath) {
		f.require(dockerDropInPath, f.hasEOF)
		f.require(dockerConfigPath, isJSON)
	}
	if path := f.cloudEnvironment(); path != "" {
		f.require(path, isJSON)
	}
	if plane.Addons.ClusterAutoscaler && !node.Exists(addonsDir+"cluster-autoscaler.yaml") {
		f.require(addonsDir+"cluster-autoscaler-deployment.yaml", hasText)
	}
	if plane.Addons.ACIConnector {
		f.require(addonsDir+"aci-connector-deployment.yaml", hasText)
	}
	if plane.Etcd.IsLocal() {
		f.require(etcdSetupPath, f.hasEOF)
	}
	return f
}

// findUnit returns where a service's unit is, or else where cloud-init would write it.
func (f *files) findUnit(service string) (string, error) {
	unit := "/systemd/system/" + service + ".service"
	return f.node.Find("/etc"+unit, "/usr/lib"+unit, "/lib"+unit)
}

// installed returns those of the services that have a unit.
func (f *files) installed(services ...string) (found []string) {
	for _, service := range services {
		if _, err := f.findUnit(service); err == nil {
			found = append(found, service)
		}
	}
	return found
}

// cloudEnvironment returns the file with a custom cloud's endpoints, or "" in one of Azure's own clouds.
func (f *files) cloudEnvironment() string {
	if path := f.defaults["AZURE_ENVIRONMENT_FILEPATH"]; path != "" {
		return path
	}
	if f.node.Exists(f.node.Paths.CloudEnvironment) {
		return f.node.Paths.CloudEnvironment
	}
	return ""
}

func (f *files) require(path string, test finishTest) {
	text, state := f.read(path)
	if state == "" {
		state = test(path, text)
	}
	if state != "" {
		f.pending = append(f.pending, unfinished{path, state})
		return
	}
	f.whole[path] = text
}

func (f *files) read(path string) (text, state string) {
	data, err := f.node.Files.ReadFile(path)
	if err == nil {
		data, err = plaintext.Decode(data)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", "does not exist"
	case err != nil:
		return "", "cannot be read: " + plaintext.WithoutPath(err).Error()
	case len(bytes.TrimSpace(data)) == 0:
		return "", "is empty"
	}
	return unixLines(string(data)), ""
}

var eofLine = regexp.MustCompile(`(?m)^[ \t]*#EOF[ \t]*$`)

func (f *files) hasEOF(path, text string) string {
	if eofLine.MatchString(text) || slices.Contains(f.paved, path) {
		return ""
	}
	return "has no #EOF line"
}

func hasText(_, _ string) string { return "" }

// isPEM stands in for the #EOF line that certificates do not have.
func isPEM(_, text string) string {
	if _, err := (config.Resolver{}).PEM(context.Background(), config.Literal(text)); err != nil {
		return "is not a whole PEM certificate"
	}
	return ""
}

func isJSON(_, text string) string {
	if !json.Valid([]byte(text)) {
		return "is not whole JSON"
	}
	return ""
}

func startsProgram(_, text string) string {
	if execStart(text) == "" || strings.HasSuffix(strings.TrimSpace(text), `\`) {
		return "has no whole ExecStart line"
	}
	return ""
}
