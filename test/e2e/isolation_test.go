//go:build linux

package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/net/dns/dnsmessage"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

// Azure's addresses are only ever compared. Pods have a route to the lab's network, and to nothing else.
const (
	wireServerRules = "168.63.129.16:80 168.63.129.16:32526"
	allRules        = wireServerRules + " 169.254.169.254:80 " + lab.HostIP + ":8169"
	closedToPods    = "/etc/kubernetes/closed-to-pods"
	routedPods      = `{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0",
		"isGateway": true, "ipMasq": true,
		"ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "192.0.2.0/24"}]}}]}`

	askIMDS      = "busybox wget -qO- --header Metadata:true '" + lab.IMDSEndpoint
	askForToken  = askIMDS + standin.TokenPath + "?api-version=2018-02-01&resource=https://vault.azure.net' 2>&1;"
	askForVM     = askIMDS + standin.InstancePath + "?api-version=2021-02-01' 2>&1;"
	refusedByLab = "wget: can't connect to remote host (" + lab.HostIP + "): Connection refused\n"
)

// routePods lets a stopped node's pods reach the stand-ins, which see the node's address as Azure would.
func routePods(t *testing.T, node *lab.Node) {
	node.WriteFile(t, "/etc/cni/net.d/10-lab.conflist", routedPods)
}

// assertPodGetsNoCredential is for a node that had routePods.
func (w worker) assertPodGetsNoCredential(t *testing.T) {
	t.Helper()
	if got := w.cluster.RunPod(t, w.Node, askForToken+askForVM+"true"); got != refusedByLab+refusedByLab {
		t.Errorf("a pod got %q", got)
	}
}

// assertRules reads from the kernel what the agent's table rejects.
func (w worker) assertRules(t *testing.T, want string) {
	t.Helper()
	if got := w.rules(); got != want {
		t.Errorf("the table closes %q, want %q", got, want)
	}
}

func (w worker) rules() string {
	var closed []string
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "azure-node-agent"}
	for _, rule := range must.Value(w.Nftables().GetRules(table, &nftables.Chain{Name: "pods"})) {
		address, _ := netip.AddrFromSlice(rule.Exprs[1].(*expr.Cmp).Data)
		closed = append(closed, fmt.Sprint(address, ":", binary.BigEndian.Uint16(rule.Exprs[5].(*expr.Cmp).Data)))
	}
	return strings.Join(closed, " ")
}

func (w worker) flushRuleset() {
	conn := w.Nftables()
	conn.FlushRuleset()
	must.Do(conn.Flush())
}

// serveWireServer answers on the wire server's three ports, at the lab's address.
func serveWireServer(t *testing.T, cluster *lab.Cluster) {
	for _, port := range []string{"53", "80", "32526"} {
		listener := cluster.Listen(t, lab.HostIP+":"+port)
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, port) }))
		}()
	}
	go serveDNS(cluster.ListenUDP(t, lab.HostIP+":53"))
}

// serveDNS gives every name the address 192.0.2.53.
func serveDNS(conn net.PacketConn) {
	for packet := make([]byte, 512); ; {
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		must.Do(message.Unpack(packet[:size]))
		message.Response, message.Answers = true, []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: [4]byte{192, 0, 2, 53}},
		}}
		_, _ = conn.WriteTo(must.Value(message.Pack()), from)
	}
}

func TestPodIsolation(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true})
	config, _ := j.exampleWithVault(t, "scale-set/user-data.yaml")
	j.WriteFile(t, lab.ConfigDir+"/config.yaml", config)
	routePods(t, j.Node)
	j.Boot(t)

	t.Run("a dry run sets nothing", func(t *testing.T) {
		const change = "pod-isolation set firewall azure-node-agent"
		if changes := j.run(t, "--dry-run").changes(); !strings.Contains(fmt.Sprint(changes), change) {
			t.Errorf("it would make %q", changes)
		}
		j.assertRules(t, "")
	})
	j.run(t)
	j.cluster.WaitReady(t, j.Node)

	t.Run("after a join by a token in Key Vault, a pod gets no credential", func(t *testing.T) {
		j.assertRules(t, allRules)
		// As kube-proxy and CNI plugins do.
		j.Shell(t, "iptables -I FORWARD -j ACCEPT; iptables -t mangle -I FORWARD -j ACCEPT")
		j.assertPodGetsNoCredential(t)
	})

	t.Run("a pod on the host's network keeps IMDS", func(t *testing.T) {
		pod := j.Name + "-host"
		j.cluster.Kubectl(t, "run", pod, "--image", lab.BusyboxImage, "--restart=Never", "--overrides", fmt.Sprintf(
			`{"spec": {"hostNetwork": true, "nodeName": %q, "automountServiceAccountToken": false}}`, j.Name),
			"--command", "--", "/bin/busybox", "sh", "-c", askForToken)
		j.cluster.Kubectl(t, "wait", "pod/"+pod, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
		if got := j.cluster.PodLog(t, pod); !strings.Contains(got, `"access_token"`) {
			t.Errorf("it got %q", got)
		}
	})

	t.Run("of the wire server a pod gets only DNS", func(t *testing.T) {
		serveWireServer(t, j.cluster)
		j.Shell(t, "sed -i s/168.63.129.16/"+lab.HostIP+"/ "+closedToPods+"; agent isolate")
		const ask = "for port in 53 80 32526; do busybox wget -qO- http://" + lab.HostIP + ":$port 2>&1; done;"
		got := j.cluster.RunPod(t, j.Node, ask+"busybox nslookup -type=a example.test "+lab.HostIP)
		if !strings.HasPrefix(got, "53\n"+refusedByLab+refusedByLab) || !strings.Contains(got, "192.0.2.53") {
			t.Errorf("a pod got %q", got)
		}
		if got := j.Shell(t, ask); got != "53\n80\n32526\n" {
			t.Errorf("the host got %q", got)
		}
	})

	t.Run("allow, and a rollback of it", func(t *testing.T) {
		kubelet := j.MainPID(t, "kubelet")
		j.WriteFile(t, lab.ConfigDir+"/config.d/50-allow.yaml", "network: {imds: allow}")
		j.run(t)
		j.assertRules(t, wireServerRules)
		if got := j.cluster.RunPod(t, j.Node, askForToken); !strings.Contains(got, `"access_token"`) {
			t.Errorf("a pod got %q", got)
		}
		j.Shell(t, "agent rollback; rm "+lab.ConfigDir+"/config.d/50-allow.yaml")
		j.assertRules(t, allRules)
		if j.MainPID(t, "kubelet") != kubelet {
			t.Error("kubelet was restarted")
		}
	})

	t.Run("a flush is drift, which the daemon repairs", func(t *testing.T) {
		j.flushRuleset()
		untilOutput(t, j.Node, "agent status", "a repair would set firewall azure-node-agent")
		untilOutput(t, j.Node, "agent doctor", "is gone or changed, so pods may reach the wire server and IMDS")
		j.Run(t, "systemctl", "start", daemonUnit)
		defer j.Run(t, "systemctl", "stop", daemonUnit)
		// Its first run puts the table back too.
		untilOutput(t, j.Node, "agent status --output json", `"byDaemon": true`)
		j.Run(t, "agent", "status", "--wait")
		j.flushRuleset()
		untilOutput(t, j.Node, "journalctl -u "+daemonUnit, "drift repaired: set azure-node-agent")
		j.assertRules(t, allRules)
	})

	t.Run("status and doctor tell of eBPF host routing", func(t *testing.T) {
		j.WriteFile(t, "/run/cilium/state/agent-runtime-config.json", `{"EnableHostLegacyRouting": false}`)
		for _, command := range []string{"agent status", "agent doctor"} {
			untilOutput(t, j.Node, command, "pods may reach the wire server and IMDS, since Cilium's eBPF host routing")
		}
	})

	t.Run("after a reboot without the daemon, kubelet starts only behind it", func(t *testing.T) {
		j.Reboot(t)
		untilOutput(t, j.Node, "systemctl show -p SubState kubelet", "=running")
		j.assertRules(t, allRules)
		j.assertPodGetsNoCredential(t)

		j.Shell(t, ": >"+closedToPods)
		if result := j.Exec(t, "systemctl", "restart", "kubelet"); result.ExitCode == 0 {
			t.Error("kubelet started with the list cut short")
		}
		j.run(t)
		// An uninstalled agent leaves a node that works.
		j.Shell(t, "mv /usr/bin/agent /usr/bin/gone; systemctl restart kubelet; mv /usr/bin/gone /usr/bin/agent")
	})

	t.Run("a reset removes it", func(t *testing.T) {
		j.Run(t, "agent", "reset", "--yes")
		if _, err := j.Nftables().ListTable("azure-node-agent"); err == nil || j.Exists(t, closedToPods) {
			t.Error("the table or its file is still there")
		}
	})
}
