//go:build linux

package record

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

type failer interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// model is what an operator could know of a node from what they did and saw. It reads nothing of the agent's record.
type model struct {
	t    failer
	node *node
	// disk is the tree after the latest event or command.
	disk tree

	config    settings
	rotations map[secretName]int
	// retired are the values that have been seen to be gone, and must never be back.
	retired map[planted]bool

	// first is the tree that a reset must give back. A path that someone has changed since, while it may not
	// have been the agent's, may have one of its other versions in place of that.
	first         tree
	otherVersions map[string][]entry
	// byHand has all that someone has put at each path; drifted, the paths that no run has put right since.
	byHand  map[string][]entry
	drifted map[string]bool
	// marks has the path of each text that an original or an edit put on the disk.
	marks map[string]string

	// on lists the configs of which the node must be on one. It is empty if the node has never worked, or
	// a partial run has left it between two.
	on []settings
	// revisions has the configs by the name that a report gave them; partial, the names that a partial run had.
	revisions map[string]settings
	partial   map[string]bool
	// lastTwo names the latest revisions, while nothing but whole runs that succeeded has come since.
	lastTwo []string
	// settled is set while the latest command that may write has succeeded; selective, while the daemon may
	// have a partial run, or none, to repeat.
	settled, selective bool

	losses
}

func newModel(t failer, p *pool, start image) *model {
	m := &model{
		t: t, node: p.newNode(start), config: settings{MaxPods: 30, Cloud: inline},
		rotations: map[secretName]int{}, retired: map[planted]bool{}, marks: map[string]string{},
		otherVersions: map[string][]entry{}, byHand: map[string][]entry{}, drifted: map[string]bool{},
		revisions: map[string]settings{}, partial: map[string]bool{}, losses: losses{damaged: map[string]entry{}},
	}
	for _, dir := range []string{"/var/lib", "/usr/lib", "/srv/opt"} {
		put(m.node.root, dir, folder)
	}
	put(m.node.root, "/lib", link("usr/lib"))
	put(m.node.root, "/etc/hostname", entry{Mode: 0o644, Content: m.newMark("/etc/hostname")})
	for _, original := range start.Files {
		if made, ok := m.make(original, entry{}); ok {
			m.byHand[original.Path] = append(m.byHand[original.Path], made)
		}
	}
	m.disk = readTree(m.node.root)
	m.first = m.disk
	m.node.writeConfig(m.config, m.current)
	return m
}

func (m *model) current(name secretName) planted {
	m.rotations[name] = max(m.rotations[name], 1)
	return planted{name, m.rotations[name]}
}

func (m *model) everPlanted() (all []planted) {
	for name, rotations := range m.rotations {
		for i := range rotations {
			all = append(all, planted{name, i + 1})
		}
	}
	return all
}

func (m *model) rotate() {
	for _, name := range m.config.secrets() {
		m.rotations[name]++
	}
	m.node.writeConfig(m.config, m.current)
}

func (m *model) configure(s settings) {
	m.config = s
	m.node.writeConfig(m.config, m.current)
}

// newMark is a line that any file can hold, and no other does.
func (m *model) newMark(path string) string {
	mark := fmt.Sprintf("mark-%d-", len(m.marks))
	m.marks[mark] = path
	return "# " + mark + "\n"
}

// make returns what the edit has put at its path.
func (m *model) make(e edit, before entry) (entry, bool) {
	made, root := entry{Mode: e.Mode, Content: m.newMark(e.Path)}, m.node.root
	switch e.Kind {
	case appendTo:
		if before.exists() && before.Mode.IsRegular() {
			made = entry{before.Mode, before.Content + "\n" + made.Content, before.Attribute}
		}
	case labelled:
		made.Attribute = "a label"
	case remove:
		made = entry{}
	case linkToFile:
		// The target's name is the mark, so that the link counts as an edit of its own.
		target := "/srv/" + strings.Trim(made.Content, "# \n")
		put(root, target, entry{Mode: 0o644, Content: "# a target\n"})
		m.otherVersions[target] = []entry{{Mode: 0o644, Content: "# a target\n"}}
		made = link(target)
	case danglingLink:
		made = link("../" + strings.Trim(made.Content, "# \n"))
	case linkToFolder:
		made = link("/srv/opt")
	case folderInPlace:
		made = folder
	case replace:
	}
	return made, put(root, e.Path, made)
}

func (m *model) edit(e edit) {
	before := m.disk[e.Path]
	isAgents := before.exists() && !before.Mode.IsDir() && !slices.Contains(m.byHand[e.Path], before)
	if _, ok := m.make(e, before); !ok {
		return
	}
	earlier := m.disk
	m.disk, m.drifted[e.Path] = readTree(m.node.root), true
	made := m.disk[e.Path]
	m.byHand[e.Path] = append(m.byHand[e.Path], made)
	// An edit of the agent's file gives way to the original, unless it is a folder or a package's new config.
	if !isAgents || m.isFolder(made) || e.Path == containerdConfig && e.Kind != appendTo || m.forgetful {
		m.otherVersions[e.Path] = append(m.otherVersions[e.Path], made)
	}
	for path := range earlier {
		if within(path, e.Path) && path != e.Path {
			m.otherVersions[path], m.drifted[path] = append(m.otherVersions[path], entry{}), true
		}
	}
	for dir := filepath.Dir(e.Path); dir != "/"; dir = filepath.Dir(dir) {
		m.otherVersions[dir] = append(m.otherVersions[dir], m.disk[dir])
	}
}

func (*model) isFolder(e entry) bool { return e.Mode.IsDir() || e == link("/srv/opt") }

// mayBeInTheWay reports whether someone has put a folder where a file belongs, or a file where a folder does.
func (m *model) mayBeInTheWay() bool {
	for path, versions := range m.byHand {
		if slices.Contains(versions, m.disk[path]) && m.isFolder(m.disk[path]) {
			return true
		}
	}
	// Containerd's step refuses a link to nothing. Without the index, the agent may not know its own file or folder.
	dangles := func(e entry) bool { return strings.HasPrefix(e.Content, "../") }
	return slices.ContainsFunc(m.byHand[containerdConfig], dangles) || m.lostIndex && m.disk[fileOrFolder].exists() ||
		len(m.byHand[fileOrFolder])+len(m.byHand[fileOrFolder+"/b"]) > 0
}
