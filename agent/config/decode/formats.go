package decode

import (
	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/kubeadm"
)

// A format rewrites a document of its own as a NodeConfig document, and reports to r what it cannot.
// It returns nil if nothing of the document is to be used, and false if the document is not its own.
type format func(r *document.Reader, doc *yaml.Node, root document.Place) (converted *yaml.Node, isOwn bool)

// formats are the other kinds of document that any source may hold. To add one, write a package like
// kubeadm and list it here.
var formats = []format{
	kubeadm.Convert,
}
