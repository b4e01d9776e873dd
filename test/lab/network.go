//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
)

// Addresses in every lab. Nodes count up from 192.0.2.10.
const (
	// HostIP is where the test process and the control plane listen.
	HostIP = "192.0.2.1"
	// IMDSEndpoint answers each node from its own Node.IMDS.
	IMDSEndpoint = "http://" + imdsAddress

	imdsAddress = HostIP + ":8169"
)

// Network is a bridge with no route out.
type Network struct {
	ns    netns
	image string // Debian 12, whose programs go into container images
	nodes atomic.Int32
	links atomic.Int32
	imds  sync.Map // from a node's address to its http.Handler
}

// NewNetwork makes a network that lasts as long as the test.
func NewNetwork(t TB) *Network {
	t.Helper()
	n := &Network{image: Debian12.image(t)}
	InstallTool(t, "ip", "iproute2")
	InstallTool(t, "systemd-nspawn", "systemd-container")
	var err error
	if n.ns, err = newNetns(); err != nil {
		Unavailable(t, "needs to make a network namespace: %v", err)
	}
	t.Cleanup(func() { must(t, n.ns.file.Close(), "close the network") })
	must(t, n.ns.ip("link set lo up", "link add lab address 02:00:00:00:00:01 type bridge",
		"address add "+HostIP+"/24 dev lab", "link set lab up"), "make the bridge")

	imds := &httptest.Server{Listener: n.Listen(t, imdsAddress), Config: &http.Server{
		Handler: http.HandlerFunc(n.serveIMDS), ReadHeaderTimeout: patience,
	}}
	imds.Start()
	t.Cleanup(func() { must(t, imds.Config.Close(), "stop IMDS") })
	return n
}

func (n *Network) serveIMDS(w http.ResponseWriter, r *http.Request) {
	ip, _, _ := net.SplitHostPort(r.RemoteAddr)
	value, _ := n.imds.Load(ip)
	if imds, ok := value.(http.Handler); ok {
		imds.ServeHTTP(w, r)
		return
	}
	http.Error(w, ip+" is not a lab node", http.StatusForbidden)
}

// Listen opens a TCP port that nodes can reach, such as HostIP+":0", until the test ends.
func (n *Network) Listen(t TB, address string) net.Listener {
	t.Helper()
	var listener net.Listener
	must(t, n.ns.do(func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	}), "listen")
	t.Cleanup(func() {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			must(t, err, "close a listener")
		}
	})
	return listener
}

// Dial connects to an IP address inside the network. It fits http.Transport.DialContext.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be looked up on another thread, outside the lab.
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("the lab dials only IP addresses, not %s", address)
	}
	err = n.ns.do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Exec runs one of this machine's programs inside the network.
func (n *Network) Exec(t TB, stdin string, argv ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := command(ctx, argv...)
	cmd.Env = append(cmd.Env, lazyGC)
	result, err := n.ns.capture(cmd, stdin)
	must(t, errors.Join(err, ctx.Err()), fmt.Sprintf("run %q: %v", argv, result))
	return result
}

// plug makes a namespace whose eth0 is on the bridge.
func (n *Network) plug(ip, mac string) (netns, error) {
	ns, err := newNetns()
	if err != nil {
		return ns, err
	}
	link := fmt.Sprint("veth", n.links.Add(1))
	err = n.ns.ip(fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %s", link, mac, ns.path()),
		"link set "+link+" master lab up")
	if err != nil {
		return ns, err
	}
	return ns, ns.ip("link set lo up", "address add "+ip+"/24 dev eth0", "link set eth0 up")
}
