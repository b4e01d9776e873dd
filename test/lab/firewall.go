//go:build linux

package lab

import (
	"net"

	"github.com/google/nftables"
)

// Nftables reads and changes a running node's ruleset, until it stops. The image has no nft.
func (n *Node) Nftables() *nftables.Conn {
	return &nftables.Conn{NetNS: int(n.running.ns.file.Fd())}
}

// ListenUDP is Listen for UDP.
func (n *Network) ListenUDP(t TB, address string) (conn net.PacketConn) {
	t.Helper()
	must(t, n.ns.do(func() (err error) {
		conn, err = net.ListenPacket("udp4", address)
		return err
	}), "listen")
	t.Cleanup(func() { must(t, conn.Close(), "close a listener") })
	return conn
}
