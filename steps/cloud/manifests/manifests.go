// Package manifests renders the objects that nodes need in their cluster.
package manifests

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"azure-node-agent/steps/internal/cloudconfig"
)

// Each document starts with its separator, so that they can be joined in any order.
var (
	//go:embed reader.yaml
	reader string
	//go:embed node-reader.yaml
	nodeReader string
	//go:embed node-manager.yaml
	nodeManager string
	//go:embed node-manager-account.yaml
	nodeManagerAccount string
	//go:embed node-manager-windows.yaml
	nodeManagerWindows string
)

// Secret returns the Secret that holds a cloud config.
func Secret(cloudConfig []byte) string {
	encoded := base64.StdEncoding.EncodeToString(cloudConfig)
	return fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata:
  name: %s
  namespace: %s
type: Opaque
data:
  %s: %s
`, cloudconfig.SecretName, cloudconfig.SecretNamespace, cloudconfig.SecretKey, encoded)
}

// Readers lets the provider's service account, and nodes if asked, get that Secret and no other.
func Readers(nodes bool) string {
	if nodes {
		return reader + nodeReader
	}
	return reader
}

// NodeManager says how cloud-node-manager is to run.
type NodeManager struct {
	Image       string
	PullSecrets []string
	// OnStack has it ask Resource Manager, with the credentials in the node's azure.json, and not IMDS.
	OnStack bool
	// Windows is nil for Linux nodes.
	Windows *WindowsPod
}

// WindowsPod is what only the DaemonSet for Windows nodes is told.
type WindowsPod struct {
	// HostProcess gives the pod the node's own network, files and trusted authorities.
	HostProcess bool
	// Dir is mounted, and holds the other files. Without Kubeconfig the pod uses its service account.
	Dir, Kubeconfig, CloudConfig, CloudEnvironment string
}

// Render returns its account, its rights and its DaemonSet. It does without text/template, which
// would keep the linker from dropping unused methods, and so add megabytes to the binary.
func (m NodeManager) Render() string {
	daemonSet, pod := nodeManager, WindowsPod{}
	if m.Windows != nil {
		daemonSet, pod = nodeManagerWindows, *m.Windows
	}
	holds := map[string]bool{
		"private": len(m.PullSecrets) > 0, "stack": m.OnStack,
		"kubeconfig": pod.Kubeconfig != "", "hostProcess": pod.HostProcess, "isolated": !pod.HostProcess,
	}
	var kept strings.Builder
	for line := range strings.Lines(daemonSet) {
		text, condition, conditional := strings.Cut(strings.TrimRight(line, "\r\n"), " # if ")
		if !conditional || holds[condition] {
			kept.WriteString(text + "\n")
		}
	}
	var secrets []string
	for _, name := range m.PullSecrets {
		secrets = append(secrets, fmt.Sprintf("{name: %q}", name))
	}
	return nodeManagerAccount + strings.NewReplacer(
		"$IMAGE", strconv.Quote(m.Image), "$PULL_SECRETS", "["+strings.Join(secrets, ", ")+"]", "$DIR", pod.Dir,
		"$KUBECONFIG", pod.Kubeconfig, "$CLOUD_CONFIG", pod.CloudConfig, "$CLOUD_ENVIRONMENT", pod.CloudEnvironment,
	).Replace(kept.String())
}

// The patch release to use of each minor one, from the first.
const firstMinor = 27

var patches = []int{21, 13, 11, 8, 1, 3, 2, 10, 5, 1}

// NodeManagerImage returns the release for Kubernetes 1.minor or, with false, the nearest one.
func NodeManagerImage(minor int) (image string, exact bool) {
	nearest := min(max(minor, firstMinor), firstMinor+len(patches)-1)
	repository := "oss/kubernetes"
	if nearest >= 34 {
		repository = "oss/v2/kubernetes"
	}
	return fmt.Sprintf("mcr.microsoft.com/%s/azure-cloud-node-manager:v1.%d.%d",
		repository, nearest, patches[nearest-firstMinor]), nearest == minor
}
