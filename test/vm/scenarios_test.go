//go:build linux

package vm

import (
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/vm/internal/guest"
)

func customDataCuts(t *testing.T) {
	m := newMachine(t, withCertificate, asCustomData)
	events, cut := m.firstBoots(t, byCloudInit)
	m.checkReboot(t)
	spread(t, events, cut)
}

func userDataCuts(t *testing.T) {
	events, cut := newMachine(t, withToken, asUserData).firstBoots(t, byDaemon)
	for _, event := range []string{
		"wrote kubelet-client-first.pem",
		// The node has a certificate, and no kubeconfig that names it.
		"renamed kubelet-client-current.pem",
		// Kubelet's certificate is all that the node has.
		"deleted bootstrap-kubeconfig",
	} {
		if !cut(guest.Moment{Match: event, Nth: 1}) {
			t.Errorf("the run ended before it %s", event)
		}
	}
	spread(t, events, cut)
}

// firstBoots lets one first boot finish. It returns that one's events, and the means to cut another.
func (m *machine) firstBoots(t *testing.T, by starter) (events []string, cut func(guest.Moment) bool) {
	t.Helper()
	m.bootUntilAgent(t, by)
	m.vm.Save(t)
	afresh := func() {
		m.vm.Cut()
		m.cluster.Kubectl(t, "delete", "node", m.node.Name, "--ignore-not-found")
		m.restore(t)
	}
	afresh()
	events = m.trace(t, m.release)
	m.awaitConvergence(t)
	return events, func(moment guest.Moment) bool {
		afresh()
		return m.cutFirstRun(t, moment)
	}
}

// workingMachine has converged, and has no more use for cloud-init.
func workingMachine(t *testing.T, prepare ...preparation) *machine {
	t.Helper()
	m := newMachine(t, append([]preparation{withCertificate, asCustomData}, prepare...)...)
	m.bootUntilAgent(t, byDaemon)
	m.pristine = m.read(t, managedTrees...)
	m.release()
	m.awaitConvergence(t)
	m.disableCloudInit(t)
	return m
}

// updateCuts is a chain: the boot that recovers from one cut takes the next update.
func updateCuts(t *testing.T) {
	m := workingMachine(t)
	events := m.trace(t, m.update)
	m.awaitConvergence(t)
	spread(t, events, func(moment guest.Moment) bool { return m.cutUpdate(t, moment) })
}

// rollbackCuts must each end on one of the two generations.
func rollbackCuts(t *testing.T) {
	m := workingMachine(t)
	m.update()
	m.awaitConvergence(t)
	m.mayRollBack = true
	m.commandCuts(t, "agent rollback")
}

func migrationCuts(t *testing.T) {
	m := workingMachine(t, func(t *testing.T, m *machine) {
		t.Helper()
		m.node.Run(t, "mv", "/usr/bin/agent", "/usr/bin/agent.next")
		m.node.CopyFile(t, lab.ReleasedAgent(t), "/usr/bin/agent")
		m.node.Run(t, "chmod", "755", "/usr/bin/agent")
	})
	m.shell(t, "test -e "+stateDir+"/history.json; systemctl stop azure-node-agent; mv /usr/bin/agent.next /usr/bin/agent")
	m.checkAfterCut = func() {
		if kept := m.shell(t, "agent rollback --list"); strings.Count(kept, "\n") != 1 {
			t.Errorf("want the state from before the upgrade and one revision, and there are:\n%s", kept)
		}
		m.shell(t, "test ! -e "+stateDir+"/history.json")
	}
	m.commandCuts(t, "agent run")
}

// resetCuts leave the config, from which a node that has been reset comes back at its next boot.
func resetCuts(t *testing.T) {
	m := workingMachine(t)
	// A daemon with nothing to change would leave a recent report of cloud-init's run in place of its own.
	// It is stopped first, since a run that is under way would put that report back.
	m.shell(t, "systemctl stop azure-node-agent; rm "+guest.ReportPath+"; systemctl start azure-node-agent")
	m.awaitConvergence(t)
	m.commandCuts(t, "agent reset --yes --no-drain")
}

// commandCuts starts each time from the machine as it is now.
func (m *machine) commandCuts(t *testing.T, command string) {
	t.Helper()
	m.shell(t, "sync")
	m.vm.Save(t)
	generation := m.generation
	start := func() {
		m.configured = time.Time{}
		m.launch("touch " + guest.BusyPath + "; " + command + " || true; rm " + guest.BusyPath)
	}
	m.restore(t)
	spread(t, m.trace(t, start), func(moment guest.Moment) bool {
		m.generation = generation
		m.restore(t)
		return m.cut(t, "`"+command+"`", moment, start)
	})
}
