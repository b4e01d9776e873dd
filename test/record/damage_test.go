//go:build linux

package record

import (
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/report"
)

// losses is what damage has cost the agent, and so what it no longer promises.
type losses struct {
	// damaged has what damage last left of each copy of a document.
	damaged map[string]entry
	// Without the index, empty folders may outlast a reset. Without the history, there is no way back.
	lostIndex, lostHistory bool
	// forgetful is set if the index was lost when the history could not stand in. Files that no later config
	// names may then stay, secrets included, and an original may be kept as an edit. None is lost even so.
	forgetful bool
	// hasOrphans is set from the first run after that. A file that it left passes for the image's, so a diff may
	// show it if every user can read it.
	hasOrphans bool
	// unannounced is set from a loss until the next command, which must tell of it.
	unannounced bool
	// forgotCloud is set once a config without cloud credentials may have been applied.
	forgotCloud bool
}

func (m *model) damage(d damage) {
	for _, path := range d.Copies {
		found := m.disk[path]
		if found.Content == "" {
			continue
		}
		switch content, at := []byte(found.Content), d.At%len(found.Content); d.Kind {
		case truncate:
			found.Content = found.Content[:at]
		case flip:
			content[at] ^= 1 << (d.At % 7)
			found.Content = string(content)
		case unlink:
			found = entry{}
		}
		put(m.node.root, path, found)
		m.damaged[path] = found
	}
	m.disk = readTree(m.node.root)
	isLost := func(document string) bool {
		isDamaged := func(path string) bool { left, ever := m.damaged[path]; return ever && left == m.disk[path] }
		isUseless := func(path string) bool { return isDamaged(path) || !m.disk[path].exists() }
		copies := copiesOf(document)
		return slices.ContainsFunc(copies, isDamaged) && isUseless(copies[0]) && isUseless(copies[1])
	}
	if isLost(history) {
		m.unannounced = m.settled
		m.lostHistory, m.settled, m.on, m.lastTwo = true, false, nil, nil
	}
	if isLost(index) {
		m.lostIndex, m.unannounced = true, m.unannounced || m.settled
		m.forgetful = m.forgetful || !m.settled
	}
}

func (m *model) checkLossIsAnnounced(run report.Run) {
	m.t.Helper()
	if m.unannounced && !strings.Contains(fmt.Sprint(run.Warnings), stateDir) {
		m.t.Fatalf("nothing tells of the lost record: %q", run.Warnings)
	}
}
