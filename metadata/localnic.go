package metadata

import (
	"net"
	"net/http/httptrace"
)

func (c *Client) noteLocalAddress(info httptrace.GotConnInfo) {
	if tcp, ok := info.Conn.LocalAddr().(*net.TCPAddr); ok {
		c.local.Store(new(tcp.AddrPort().Addr().Unmap()))
	}
}

// LocalMAC returns the MAC of the interface that last reached IMDS, or nil.
// IMDS answers only the primary NIC. The search goes by address, because bridges
// and accelerated-networking functions repeat that NIC's MAC.
func (c *Client) LocalMAC() net.HardwareAddr {
	local := c.local.Load()
	if local == nil {
		return nil
	}
	interfaces, _ := net.Interfaces() // Unreadable means unknown.
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.Equal(local.AsSlice()) {
				return candidate.HardwareAddr
			}
		}
	}
	return nil
}
