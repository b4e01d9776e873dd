//go:build linux

package vm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

const draftDir = "/lab/draft"

// withCertificate and withToken each draft a config that lets the node join.
func withCertificate(t *testing.T, m *machine) {
	t.Helper()
	client := m.cluster.NodeCertificate(t, m.node.Name)
	m.node.CopyFile(t, lab.RepoPath(t, "examples/worker.yaml"), draftDir+"/config.yaml")
	m.node.WriteFile(t, draftDir+"/ca.crt", m.cluster.CA)
	m.node.WriteFile(t, draftDir+"/client.crt", client.Cert)
	m.node.WriteFile(t, draftDir+"/client.key", client.Key)
}

func withToken(t *testing.T, m *machine) {
	t.Helper()
	words := m.cluster.JoinCommand(t)
	m.node.WriteFile(t, draftDir+"/config.yaml", fmt.Sprintf(`apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery:
  bootstrapToken: {apiServerEndpoint: %q, token: {file: /etc/join-token}, caCertHashes: [%q]}
cloudProvider:
  config: {tenantId: 11111111-1111-1111-1111-111111111111, useManagedIdentityExtension: true}
`, words[2], words[6]))
	m.node.WriteFile(t, "/etc/join-token", words[4])
}

// asCustomData has cloud-init write the draft.
func asCustomData(t *testing.T, m *machine) {
	t.Helper()
	m.node.SetUserData(t, m.generate(t, "cloud-init"))
}

// asUserData has IMDS serve it, to an image with no cloud-init.
func asUserData(t *testing.T, m *machine) {
	t.Helper()
	// A token that the command could read would go into the user data, and be refused.
	m.node.Run(t, "mv", "/etc/join-token", "/etc/aside")
	m.node.IMDS.SetUserData([]byte(m.generate(t, "user-data")))
	m.node.Run(t, "mv", "/etc/aside", "/etc/join-token")
	m.node.Shell(t, "touch /etc/cloud/cloud-init.disabled")
	m.node.Shell(t, "rm /etc/systemd/system/multi-user.target.wants/cloud-init.target")
	m.withoutCloudInit = true
}

// generate gives the draft and generation 0 to `agent config FORM`.
func (m *machine) generate(t *testing.T, form string) string {
	t.Helper()
	m.node.WriteFile(t, draftDir+"/settings.yaml", settings(0))
	return m.node.Shell(t, "cd "+draftDir+"; agent config "+form+" config.yaml settings.yaml; rm -r "+draftDir)
}

// The module is one that nothing else loads, and the sysctl exists only once it is loaded.
const (
	module     = "ip_vs"
	sysctlPath = "/proc/sys/net/ipv4/vs/amemthresh"
)

func sysctlValue(generation int) string { return fmt.Sprint(2000 + generation) }

func maxPods(generation int) string { return fmt.Sprint(40 + generation) }

// motto fills several disk blocks, so that a torn file would show.
func motto(generation int) string {
	return strings.Repeat(fmt.Sprintf("generation %d. ", generation), 1000)
}

// settings is a config layer. From one generation to the next, files are changed, added and removed,
// a sysctl changes, and containerd and kubelet must restart.
func settings(generation int) string {
	return fmt.Sprintf(`apiVersion: azure-node-agent/v1
kind: NodeConfig
kernelModules: [%[2]s]
sysctls: {net.ipv4.vs.amemthresh: %[3]s}
kubelet:
  waitFor: ready
  waitTimeout: 10m
  flags: {--max-pods: "%[4]s"}
  config: {containerLogMaxFiles: 1%[1]d}
containerd:
  config: {plugins: {io.containerd.grpc.v1.cri: {max_concurrent_downloads: 1%[1]d}}}
cloudProvider:
  config: {routeTableName: routes-%[1]d}
files:
  - {path: /etc/example/motto, content: %[5]q}
  - {path: /etc/example/only-%[1]d, content: "here for one generation"}
`, generation, module, sysctlValue(generation), maxPods(generation), motto(generation))
}

// update gives the daemon the next generation. It is on the disk before it has its name, and its name
// is on the disk before the daemon, which waits for quiet, reads it.
func (m *machine) update() {
	m.generation++
	m.configured = time.Now()
	m.launch(`cd ` + lab.ConfigDir + `
cat >/etc/next.yaml <<'END'
` + settings(m.generation) + `END
sync /etc/next.yaml
mv /etc/next.yaml config.d/50-settings.yaml
sync config.d`)
}
