package steps

import (
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// guardedFolders are those that would inherit, on Windows, every user's right to add files and to
// read them. One holds kubelet and the keys that it makes, the other the config.
func guardedFolders(node host.View) []resource.Resource {
	if node.OS != host.Windows {
		return nil
	}
	return []resource.Resource{
		resource.Directory{Path: node.Paths.CertDir, Mode: 0o700},
		resource.Directory{Path: node.Dir(node.Paths.ConfigFile), Mode: 0o700},
	}
}
