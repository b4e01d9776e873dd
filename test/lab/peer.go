//go:build linux

package lab

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"azure-node-agent/test/standin"
)

// Peer is a VM as the network sees it, and no more: an address, and an IMDS that answers it at
// IMDSEndpoint. Its programs share this machine's disk and services, so the agent needs --root.
type Peer struct {
	Name, IP string
	VM       standin.VM
	IMDS     *standin.IMDS

	ns netns
}

// NewPeers makes peers that last as long as the test. Their addresses count down from 192.0.2.254.
func (n *Network) NewPeers(t TB, count int) []*Peer {
	t.Helper()
	var peers []*Peer
	for number := 254; len(peers) < count; number-- {
		p := &Peer{Name: fmt.Sprint("peer-", number), IP: fmt.Sprint("192.0.2.", number)}
		p.VM = standin.NewVM(p.Name, p.IP)
		p.IMDS = standin.NewIMDS(p.VM)
		if _, taken := n.imds.LoadOrStore(p.IP, p.IMDS); taken || p.IP == HostIP {
			t.Fatalf("lab: the network has no address left")
		}
		var err error
		p.ns, err = newNetns()
		must(t, err, "make a peer's network")
		t.Cleanup(func() { must(t, p.ns.file.Close(), "close a peer's network") })

		// The kernel has one table of neighbours for all namespaces, which IPv6 would fill.
		link := fmt.Sprint("veth", n.links.Add(1))
		must(t, n.ns.ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %s", link, p.ns.path()),
			"link set "+link+" addrgenmode none", "link set "+link+" master lab up"), "connect a peer")
		err = p.ns.ip("link set eth0 addrgenmode none", "address add "+p.IP+"/24 dev eth0", "link set eth0 up")
		must(t, err, "connect a peer")
		peers = append(peers, p)
	}
	return peers
}

// Start runs one of this machine's programs at the peer's address. The function that it returns waits
// for the result. The program is killed when the test ends.
func (p *Peer) Start(t TB, argv ...string) (wait func() Result) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var (
		result Result
		err    error
		done   = make(chan struct{})
	)
	go func() {
		defer close(done)
		result, err = p.ns.capture(command(ctx, argv...), "")
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	return func() Result {
		t.Helper()
		<-done
		must(t, err, fmt.Sprintf("run %q", argv))
		return result
	}
}

// Service is a peer's program that runs until it is killed.
type Service struct{ daemon *daemon }

// StartService is Start for such a program, as a user of that number. Its output is added to the file at logPath.
func (p *Peer) StartService(t TB, user int, logPath string, argv ...string) Service {
	t.Helper()
	cmd := command(context.Background(), argv...)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}
	d, err := p.ns.start(cmd, logPath)
	must(t, err, fmt.Sprintf("start %q", argv))
	return Service{d}
}

// Signal does nothing once the program has ended.
func (s Service) Signal(signal os.Signal) { _ = s.daemon.cmd.Process.Signal(signal) }

// Kill returns once the program has ended.
func (s Service) Kill() { s.daemon.kill() }

// Wait returns the exit code of a program that ends by itself.
func (s Service) Wait() int {
	<-s.daemon.done
	return s.daemon.cmd.ProcessState.ExitCode()
}

// FailedConnections is the kernel's count of the TCP connections that the peer could not open.
func (p *Peer) FailedConnections(t TB) int {
	t.Helper()
	var table []byte
	must(t, p.ns.do(func() (err error) {
		table, err = os.ReadFile("/proc/thread-self/net/snmp")
		return err
	}), "read a peer's counters")
	_, tcp, _ := strings.Cut(string(table), "\nTcp:")
	names, values, _ := strings.Cut(tcp, "\nTcp:")
	count, err := strconv.Atoi(strings.Fields(values)[slices.Index(strings.Fields(names), "AttemptFails")])
	must(t, err, "read a peer's counters")
	return count
}
