//go:build linux

package agent_test

import (
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func (m *machine) HasFirewall(closed []netip.AddrPort) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Equal(m.closed, closed), m.firewallErr
}

func (m *machine) SetFirewall(closed []netip.AddrPort) error {
	return m.change("firewall", host.FirewallTable, func() { m.closed = closed })
}

func closing(port string, more ...resource.Resource) resource.Step {
	firewall := resource.Firewall{Closed: []netip.AddrPort{netip.MustParseAddrPort(port)}}
	return wants("firewall", nil, append(more, firewall)...)
}

func TestTheFirewallFollowsTheRevision(t *testing.T) {
	t.Parallel()
	m := newMachine(t.TempDir())
	is := func(when, want string) { t.Helper(); equal[any](t, when, m.closed, want) }
	m.mustRun(t, kubeletGraph("good", 0)...)

	m.run(append(kubeletGraph("fatal", fault.ServiceStart), closing("192.0.2.1:80"))...)
	is("after an undo to a revision that has none", "[]")
	m.mustRun(t, closing("192.0.2.1:80"))
	m.run(append(kubeletGraph("fatal", fault.ServiceStart), closing("192.0.2.1:81"))...)
	is("after an undo", "[192.0.2.1:80]")
	m.mustRun(t, closing("192.0.2.1:82"))
	equal(t, "rollback", agent.Rollback(t.Context(), m.options(), "").Err(), nil)
	is("after a rollback", "[192.0.2.1:80]")
	equal(t, "reset", agent.Reset(t.Context(), m.options(), func(host.View) []resource.Step { return nil }).Err(), nil)
	is("after a reset", "[]")
}

func TestRepairFirewallLeavesOtherDrift(t *testing.T) {
	t.Parallel()
	m := newMachine(t.TempDir())
	m.mustRun(t, closing("192.0.2.1:80", file("/etc/a", "ours")))
	m.closed = nil
	m.put(t, "/etc/a", "edited", 0o644)
	repairs, err := agent.RepairFirewall(t.Context(), m.options())
	equal(t, "repairs, error, table, file", []any{len(repairs), err, m.closed, m.tree()["/etc/a"]},
		[]any{1, nil, "[192.0.2.1:80]", "0644 edited"})
}

func TestAKernelWithoutNftablesFailsOnlyARunThatNeedsIt(t *testing.T) {
	t.Parallel()
	m := newMachine(t.TempDir())
	m.firewallErr = syscall.EPROTONOSUPPORT
	run := m.run(closing("192.0.2.1:80"))
	equal(t, "exit code", run.ExitCode, fault.Isolation)
	contains(t, run.Remedy, "nf_tables")
	m.mustRun(t, wants("firewall", nil, resource.Firewall{}))
}
