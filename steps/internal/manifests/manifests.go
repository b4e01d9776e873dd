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
	//go:embed node-manager-arm.yaml
	nodeManagerARM string
)

// Secret returns the Secret that holds a cloud config.
func Secret(cloudConfig []byte) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata:
  name: %s
  namespace: %s
type: Opaque
data:
  %s: %s
`, cloudconfig.SecretName, cloudconfig.SecretNamespace, cloudconfig.SecretKey, base64.StdEncoding.EncodeToString(cloudConfig))
}

// Readers lets the provider's service account, and nodes if asked, get that Secret and no other.
func Readers(nodes bool) string {
	if nodes {
		return reader + nodeReader
	}
	return reader
}

// NodeManager returns cloud-node-manager for Linux nodes. It asks IMDS about its node, or else
// Resource Manager, with the credentials in the node's azure.json.
func NodeManager(image string, useIMDS bool) string {
	text := strings.Replace(nodeManager, "$IMAGE", strconv.Quote(image), 1)
	if useIMDS {
		return text
	}
	return text + nodeManagerARM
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
	return fmt.Sprintf("mcr.microsoft.com/%s/azure-cloud-node-manager:v1.%d.%d", repository, nearest, patches[nearest-firstMinor]), nearest == minor
}
