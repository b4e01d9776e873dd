package host

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Only pods' packets are forwarded, so the host's own keep their way. The hook follows any DNAT, so a
// Service is no way round. A packet that one table rejects, no other table can accept.
var (
	firewallTable = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: FirewallTable}
	firewallChain = &nftables.Chain{
		Table: firewallTable, Name: "pods", Type: nftables.ChainTypeFilter, Policy: new(nftables.ChainPolicyAccept),
		Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityRaw,
	}
)

// rejectTCP is `ip daddr ADDRESS tcp dport PORT reject with tcp reset`.
func rejectTCP(to netip.AddrPort) []expr.Any {
	equals := func(data ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4},
		equals(to.Addr().AsSlice()...),
		&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
		equals(unix.IPPROTO_TCP),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		equals(binary.BigEndian.AppendUint16(nil, to.Port())...),
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
	}
}

// dialFirewall sets a deadline, since the library waits for ever for answers to a batch that the kernel refused whole.
func dialFirewall() (*nftables.Conn, error) {
	return nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(conn *netlink.Conn) error {
		return conn.SetDeadline(time.Now().Add(10 * time.Second))
	}))
}

// HasFirewall implements Kernel.
func (LinuxKernel) HasFirewall(closed []netip.AddrPort) (bool, error) {
	conn, err := dialFirewall()
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.CloseLasting() }()
	table, err := conn.ListTable(FirewallTable)
	if errors.Is(err, fs.ErrNotExist) {
		return len(closed) == 0, nil
	} else if err != nil {
		return false, err
	}
	// The library gives no way to tell a missing chain from another failure. A flag may make a table dormant.
	chain, _ := conn.ListChain(table, firewallChain.Name)
	if len(closed) == 0 || table.Flags != 0 || !reflect.DeepEqual(chain, firewallChain) {
		return false, nil
	}
	rules, err := conn.GetRules(table, chain)
	return slices.EqualFunc(rules, closed, func(rule *nftables.Rule, to netip.AddrPort) bool {
		return reflect.DeepEqual(rule.Exprs, rejectTCP(to))
	}), err
}

// SetFirewall implements Kernel.
func (LinuxKernel) SetFirewall(closed []netip.AddrPort) error {
	conn, err := dialFirewall()
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseLasting() }()
	// Only a table that exists can be deleted.
	conn.DelTable(conn.AddTable(firewallTable))
	if len(closed) > 0 {
		conn.AddTable(firewallTable)
		conn.AddChain(firewallChain)
	}
	for _, to := range closed {
		conn.AddRule(&nftables.Rule{Table: firewallTable, Chain: firewallChain, Exprs: rejectTCP(to)})
	}
	return conn.Flush()
}
