//go:build linux

package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const powerOnSection = "power-on"

// A starter is one way for a node to get from power-on to Ready with nobody's help.
type starter struct {
	name string
	// floor names the starter that it is held against.
	floor string
	// prepare returns a node that has never booted.
	prepare func(lab.TB, *lab.Cluster) *lab.Node
}

const (
	bareFloor      = "floor"
	cloudInitFloor = "floor, cloud-init idle"
	ourUserData    = "agent from user data, cloud-init idle"
	theirCloudInit = "kubeadm join from cloud-init"
)

// Most images have cloud-init, which delays every service even with nothing to do. So there are two floors.
var starters = []starter{
	{bareFloor, bareFloor, provisioned},
	{"agent from user data", bareFloor, fromUserData},
	{cloudInitFloor, cloudInitFloor, withIdleCloudInit(provisioned)},
	{ourUserData, cloudInitFloor, withIdleCloudInit(fromUserData)},
	{"agent from cloud-init", cloudInitFloor, fromCloudInit},
	{theirCloudInit, cloudInitFloor, kubeadmFromCloudInit},
}

func provisioned(t lab.TB, cluster *lab.Cluster) *lab.Node {
	node, _ := floor.prepare(t, cluster)
	node.Run(t, "systemctl", "enable", "kubelet")
	return node
}

func fromUserData(t lab.TB, cluster *lab.Cluster) *lab.Node {
	node, userData := scaleSetNode(t, cluster, "user-data")
	node.IMDS.SetUserData([]byte(userData))
	return node
}

func fromCloudInit(t lab.TB, cluster *lab.Cluster) *lab.Node {
	node, customData := scaleSetNode(t, cluster, "cloud-init")
	node.SetUserData(t, customData)
	return node
}

func kubeadmFromCloudInit(t lab.TB, cluster *lab.Cluster) *lab.Node {
	node, command := kubeadmJoin.prepare(t, cluster)
	node.SetUserData(t, fmt.Sprintf("#cloud-config\nruncmd: [%q]\n", strings.Join(command, " ")))
	return node
}

func withIdleCloudInit(prepare func(lab.TB, *lab.Cluster) *lab.Node) func(lab.TB, *lab.Cluster) *lab.Node {
	return func(t lab.TB, cluster *lab.Cluster) *lab.Node {
		node := prepare(t, cluster)
		node.SetUserData(t, "")
		return node
	}
}

// scaleSetNode returns a node with only the package, and what `agent config FORM` makes of the scale set's example.
// The token is in a stand-in vault, which the image trusts as it would the real one.
func scaleSetNode(t lab.TB, cluster *lab.Cluster, form string) (*lab.Node, string) {
	node, join := cluster.NewAgentNode(t, lab.NodeOptions{Daemon: true}), cluster.JoinCommand(t)
	vault, listener := must.Value(standin.NewKeyVault(lab.HostIP)), cluster.Listen(t, lab.HostIP+":0")
	go func() { _ = http.Serve(vault.Listener(listener), vault) }()
	vault.SetSecret("join-token", join[4])
	node.IMDS.SetIdentities(standin.SystemIdentity())
	node.Run(t, "sh", "-c", `printf %s "$1" >>/etc/ssl/certs/ca-certificates.crt`, "-", string(vault.CAPEM()))

	example := string(must.Value(os.ReadFile(lab.RepoPath(t, "examples/scale-set/user-data.yaml"))))
	config := strings.NewReplacer(
		"example.vault.azure.net", listener.Addr().String(), "sha256:"+strings.Repeat("0123456789abcdef", 4), join[6],
	).Replace(example) + fmt.Sprintf("keyVault: {allowedHosts: [%q]}\n", listener.Addr())
	made := node.ExecInput(t, config, "agent", "config", form, "-")
	if made.ExitCode != 0 {
		t.Fatalf("bench: agent config %s: %v", form, made)
	}
	return node, made.Stdout
}

// boots holds one value per run, in seconds.
type boots struct{ kubelet, ready, pod []float64 }

func measurePowerOn(t lab.TB, cluster *lab.Cluster, runs int) {
	results := map[string]*boots{}
	for _, s := range starters {
		results[s.name] = &boots{}
	}
	for run := range runs {
		for i := range starters {
			s := starters[(run+i)%len(starters)]
			b := results[s.name]
			if !lab.Scope(func(t lab.TB) { b.measure(t, cluster, s.prepare(t, cluster)) }) {
				t.Fatalf("bench: %s failed", s.name)
			}
			t.Logf("run %d of %d: %s, %.2f s", run+1, runs, s.name, b.ready[run])
		}
	}
	printBoots(t, results, runs)
}

func (b *boots) measure(t lab.TB, cluster *lab.Cluster, node *lab.Node) {
	wait := cluster.WatchFirstBoot(t, node)
	syscall.Sync()
	node.Boot(t)
	ready, running := wait()
	// The clock starts with systemd, so that the lab's own work flatters no ratio.
	start := monotonicTime(t, node.Run(t, "systemctl", "show", "--property=UserspaceTimestampMonotonic", "--value"))
	since := func(moment time.Time) float64 { return moment.Sub(start).Seconds() }
	b.kubelet = append(b.kubelet, since(kubeletStart(t, node)))
	b.ready, b.pod = append(b.ready, since(ready)), append(b.pod, since(running))
	explain(t, node)
	node.Stop(t)
	cluster.Kubectl(t, "delete", "node", node.Name)
}

func printBoots(t lab.TB, results map[string]*boots, runs int) {
	fmt.Printf("\nMedians of %d runs, in seconds from power-on, which on a lab node is systemd's start.\n\n", runs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "contender\tkubelet starts\tReady\tover its floor\tfirst pod\tover its floor")
	for _, s := range starters {
		b, base := results[s.name], results[s.floor]
		fmt.Fprintf(table, "%s\t%.3f\t%.3f\t%.2fx\t%.3f\t%.2fx\n", s.name, median(b.kubelet),
			median(b.ready), median(b.ready)/median(base.ready), median(b.pod), median(b.pod)/median(base.pod))
	}
	if err := table.Flush(); err != nil {
		t.Fatalf("bench: %v", err)
	}
	ours, theirs := results[ourUserData], results[theirCloudInit]
	fmt.Printf("\nOn an image with cloud-init, kubeadm takes %.2fx as long as user data to Ready, and %.2fx to a pod.\n",
		median(theirs.ready)/median(ours.ready), median(theirs.pod)/median(ours.pod))
}
