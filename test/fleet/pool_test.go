//go:build linux

package fleet

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

const (
	// valueFile shows which revision a node is on, and since when.
	valueFile  = "etc/pool/a-value"
	secretFile = "etc/pool/secret"
	// Only a real write finds that lockedDir takes no file, so a revision that has one there must be rolled back.
	lockedDir = "etc/pool/locked"
)

// pool is daemons that follow one scale set's user data.
type pool struct {
	cluster *lab.Cluster
	members []*member
	dir     string
	join    []string

	maxUnavailable int
	soak           time.Duration
}

// member has a user of its own, as the kernel limits each user's inotify instances.
type member struct {
	*lab.Peer
	user   int
	root   string
	daemon lab.Service
}

func newPool(t *testing.T, size, maxUnavailable int, soak time.Duration) *pool {
	t.Helper()
	lab.RequireRoot(t)
	p := &pool{dir: t.TempDir(), maxUnavailable: maxUnavailable, soak: soak}
	must.Succeed(t, os.Chmod(filepath.Dir(p.dir), 0o755))
	if output, err := exec.Command(lab.RepoPath(t, "scripts/build.sh"), p.path("agent")).CombinedOutput(); err != nil {
		t.Fatalf("build the agent: %v\n%s", err, output)
	}
	p.cluster = lab.NewAuditedCluster(t)
	p.cluster.StartControllers(t, "garbagecollector")
	p.join = p.cluster.JoinCommand(t)
	p.rotate(t, "the-first-secret")

	var nodes []string
	for i, peer := range p.cluster.NewPeers(t, size) {
		m := &member{Peer: peer, user: 61000 + i, root: p.path(peer.Name)}
		p.members = append(p.members, m)
		must.Succeed(t, os.MkdirAll(m.path(lockedDir), 0o755))
		// Every other node has a setting of its own, and so revisions that no other has. A halt must hold it all the same.
		layer := "imds: {endpoint: " + lab.IMDSEndpoint + "}\n"
		if i%2 == 1 {
			layer += fmt.Sprintf("node: {labels: {own: layer%d}}\n", i)
		}
		must.Succeed(t, os.WriteFile(m.root+".yaml", []byte(layer), 0o644))
		m.own(t)
		must.Succeed(t, os.Chmod(m.path(lockedDir), 0o555))
		nodes = append(nodes, "{apiVersion: v1, kind: Node, metadata: {name: "+m.Name+", labels: {agentpool: pool1}}}")
	}
	p.cluster.Apply(t, "---\n"+strings.Join(nodes, "\n---\n"))
	return p
}

func (p *pool) path(name string) string { return filepath.Join(p.dir, name) }

func (m *member) path(name string) string { return filepath.Join(m.root, name) }

func (m *member) own(t *testing.T) {
	t.Helper()
	must.Succeed(t, filepath.WalkDir(m.root, func(path string, _ fs.DirEntry, _ error) error {
		return os.Lchown(path, m.user, m.user)
	}))
}

func (p *pool) rotate(t *testing.T, secret string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(p.path("secret.new"), []byte(secret), 0o644))
	must.Succeed(t, os.Rename(p.path("secret.new"), p.path("secret")))
}

// config is a revision that writes the value, and any more files.
func (p *pool) config(value string, soak time.Duration, moreFiles string) string {
	return fmt.Sprintf(`
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}
kubelet: {version: %s}
cloudProvider: {config: {useManagedIdentityExtension: true}}
daemon: {repairDrift: true, resync: 1h}
maintenance: {disabled: true}
rollout: {pool: pool1, maxUnavailable: %d, soak: %s}
files: [{path: /%s, content: %q}, {path: /%s, secret: {file: %q}}, %s]
`, p.join[2], p.join[4], p.join[6], lab.KubernetesVersion, p.maxUnavailable, soak,
		valueFile, value, secretFile, p.path("secret"), moreFiles)
}

func (p *pool) setUserData(config string) {
	for _, m := range p.members {
		m.IMDS.SetUserData([]byte(config))
	}
}

// resync has the daemons read their config now, as each would within minutes.
func resync(members ...*member) {
	for _, m := range members {
		m.daemon.Signal(syscall.SIGHUP)
	}
}

func (p *pool) change(config string) {
	p.setUserData(config)
	resync(p.members...)
}

func (p *pool) start(t *testing.T, m *member, command string) lab.Service {
	t.Helper()
	return m.StartService(t, m.user, m.root+".log",
		p.path("agent"), command, "--root", m.root, "--config", "imds:", "--config", m.root+".yaml")
}

func (p *pool) restart(t *testing.T, m *member) {
	t.Helper()
	m.daemon.Kill()
	m.daemon = p.start(t, m, "daemon")
}

// boot leaves each node as kubelet would once it has joined, with a daemon.
func (p *pool) boot(t *testing.T) {
	t.Helper()
	for _, m := range p.members {
		m.daemon = p.start(t, m, "daemon")
		t.Cleanup(func() { m.daemon.Kill() })
	}
	p.untilAll(t, "to boot", func(m *member) bool {
		return strings.Contains(m.read("var/lib/azure-node-agent/report.json"), `"result":"succeeded"`)
	})
	for _, m := range p.members {
		m.daemon.Kill()
		pair, pem := p.cluster.NodeCertificate(t, m.Name), m.path("var/lib/kubelet/pki/kubelet-client-current.pem")
		must.Succeed(t, os.MkdirAll(filepath.Dir(pem), 0o755))
		must.Succeed(t, os.WriteFile(pem, []byte(pair.Cert+pair.Key), 0o600))
		m.own(t)
		m.daemon = p.start(t, m, "daemon")
	}
	p.untilAll(t, "to have kubelet's credentials",
		func(m *member) bool { return m.read("var/lib/kubelet/kubeconfig") != "" })
}

// operate runs a command as from a workstation.
func (p *pool) operate(t *testing.T, args ...string) string {
	t.Helper()
	result := p.cluster.Exec(t, "",
		slices.Concat([]string{"env", "KUBECONFIG=" + p.cluster.Kubeconfig, p.path("agent")}, args)...)
	if result.ExitCode != 0 {
		t.Fatalf("agent %q: %v", args, result)
	}
	return result.Stdout
}

func (m *member) read(name string) string {
	content, _ := os.ReadFile(m.path(name))
	return string(content)
}

func (m *member) hasSlot() bool {
	return strings.Contains(m.read("var/lib/azure-node-agent/rollout.json"), `"phase"`)
}

func (m *member) changedAt(t *testing.T) time.Time {
	t.Helper()
	info, err := os.Stat(m.path(valueFile))
	must.Succeed(t, err)
	return info.ModTime()
}

// says is the line on the rollout in `agent status`.
func (m *member) says() string {
	var notes struct{ Rollout string }
	_ = json.Unmarshal([]byte(m.read("var/lib/azure-node-agent/daemon.json")), &notes)
	return notes.Rollout
}

func saying(words string) func(*member) bool {
	return func(m *member) bool { return strings.Contains(m.says(), words) }
}

func saysNothing(m *member) bool { return m.says() == "" }

func having(value string) func(*member) bool {
	return func(m *member) bool { return m.read(valueFile) == value }
}

// doneWith is having, once the node's turn is over.
func doneWith(value string) func(*member) bool {
	return func(m *member) bool { return having(value)(m) && saysNothing(m) && !m.hasSlot() }
}

func (p *pool) those(are func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !are(m) })
}

func (p *pool) untilAll(t *testing.T, what string, are func(*member) bool) {
	t.Helper()
	p.until(t, len(p.members), what, are)
}

// until waits for as long as the count keeps growing.
func (p *pool) until(t *testing.T, count int, what string, are func(*member) bool) {
	t.Helper()
	for most := -1; most < count; {
		lab.Eventually(t, fmt.Sprint(count, " nodes ", what), func() error {
			if now := len(p.those(are)); now > most {
				most = now
				return nil
			}
			late := append(p.those(func(m *member) bool { return !are(m) }), p.members[0])[0]
			log, _ := os.ReadFile(late.root + ".log")
			return fmt.Errorf("%d so far; %s has %q, says %q, and logged\n%s",
				most, late.Name, late.read(valueFile), late.says(), log[max(0, len(log)-3000):])
		})
	}
}
