package kubeadm

import (
	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/plaintext"
)

// The phase of each command of kubeadm's without which it leaves a worker as it is.
const (
	JoinPhase    = "kubelet-start"
	UpgradePhase = "kubelet-config"
	ResetPhase   = "cleanup-node"
)

// The kinds of document that say what a command is to do.
const (
	JoinKind    = "JoinConfiguration"
	UpgradeKind = "UpgradeConfiguration"
	ResetKind   = "ResetConfiguration"
)

// Intent is what a file asks of the command that reads it, rather than of the node.
type Intent struct {
	ControlPlane, DryRun, Force bool
	SkipPhases                  []string
	PatchDirectory              string
}

// IntentOf reads the file's document of that kind. A file that cannot be read asks for nothing, and the error says why.
func IntentOf(file []byte, name, kind string) (intent Intent, err error) {
	text, err := plaintext.Decode(file)
	if err != nil {
		return intent, err
	}
	reader := document.Reader{Source: document.Source{Name: name}}
	docs, _ := reader.Parse(text, document.Place{}.Aside())
	for _, doc := range docs {
		if document.TextOf(doc, "kind") != kind {
			continue
		}
		if node := document.Lookup(doc, "node"); kind == UpgradeKind && node != nil {
			doc = node
		}
		intent = Intent{
			ControlPlane: isSet(document.Lookup(doc, "controlPlane")), DryRun: isSet(document.Lookup(doc, "dryRun")),
			Force: isSet(document.Lookup(doc, "force")), SkipPhases: texts(document.Lookup(doc, "skipPhases")),
		}
		if patches := document.Lookup(doc, "patches"); patches != nil {
			intent.PatchDirectory = document.TextOf(patches, "directory")
		}
	}
	return intent, reader.Findings.Err()
}

// isSet is true for any map, since even an empty one asks for a control plane.
func isSet(n *yaml.Node) bool {
	return n != nil && !document.IsNull(n) && (n.Kind != yaml.ScalarNode || n.Value != "" && !isEmpty(n))
}
