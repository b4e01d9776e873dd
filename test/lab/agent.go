//go:build linux

package lab

import (
	"os/exec"
	"path/filepath"
)

// ConfigDir is where the agent looks for config.yaml and config.d on a node.
const ConfigDir = "/etc/azure-node-agent"

var agentDeb shared[string]

// AgentDeb builds the agent's package from this checkout, once per process, and returns its path.
func AgentDeb(t TB) string {
	t.Helper()
	Debian12.image(t)
	return agentDeb.get(t, func(t TB) string {
		dir := newDir(t, "deb")
		_, err := output(exec.Command(RepoPath(t, "scripts/package.sh"), "deb", dir))
		must(t, err, "build the deb")
		debs, _ := filepath.Glob(filepath.Join(dir, "*.deb"))
		if len(debs) != 1 {
			t.Fatalf("lab: want one deb, built %q", debs)
		}
		return debs[0]
	})
}

// NewAgentNode makes a stopped node with the agent's deb, and no config but a layer that names IMDSEndpoint.
func (n *Network) NewAgentNode(t TB, options NodeOptions) *Node {
	t.Helper()
	deb := AgentDeb(t)
	node := n.NewNode(t, options)
	node.InstallDeb(t, deb)
	if !options.Daemon {
		node.Run(t, "rm", "-f", "/etc/systemd/system/multi-user.target.wants/azure-node-agent.service")
	}
	return node
}

// NewWorker is NewAgentNode with examples/worker.yaml as its config, and the keys that it names.
func (c *Cluster) NewWorker(t TB, options NodeOptions) *Node {
	t.Helper()
	node := c.NewAgentNode(t, options)
	node.CopyFile(t, RepoPath(t, "examples/worker.yaml"), ConfigDir+"/config.yaml")
	client := c.NodeCertificate(t, node.Name)
	node.WriteFile(t, ConfigDir+"/ca.crt", c.CA)
	node.WriteFile(t, ConfigDir+"/client.crt", client.Cert)
	node.WriteFile(t, ConfigDir+"/client.key", client.Key)
	return node
}
