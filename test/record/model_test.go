//go:build linux

package record

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"azure-node-agent/agent/report"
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

// differences says how the node is not what the config asks for. It passes over what has drifted.
func (m *model) differences(s settings) (all []string) {
	differs := func(path string, same bool) {
		if !same && !m.drifted[path] {
			all = append(all, fmt.Sprint(path, " is ", m.disk[path]))
		}
	}
	holdsSecret := func(path string, name secretName) bool {
		return strings.Contains(m.disk[path].Content, "planted"+name.use+string(name.from))
	}
	wanted := map[string]bool{}
	for _, file := range s.Files {
		path := realPath(file.Path)
		wanted[path] = true
		differs(path, m.disk[path].Mode == file.Mode &&
			(file.Secret == "" && m.disk[path].Content == file.Content || holdsSecret(path, file.secret())))
	}
	for _, path := range filePaths {
		if path = realPath(path); !wanted[path] && !m.forgetful {
			differs(path, m.isForeign(path) || m.disk[path].Mode.IsDir())
		}
	}
	if s.Cloud != "" {
		differs(azureJSON, holdsSecret(azureJSON, s.cloudSecret()))
	} else if !m.forgetful {
		differs(azureJSON, m.isForeign(azureJSON))
	}
	if s.Sandbox != "" {
		differs(containerdConfig, strings.Contains(m.disk[containerdConfig].Content, s.Sandbox))
	} else if !m.forgetful {
		differs(containerdConfig, !strings.Contains(m.disk[containerdConfig].Content, "example.com/pause"))
	}
	if !m.drifted[kubeletFlags] {
		differs(kubeletConfig, maxPodsIn(m.disk[kubeletFlags].Content+m.disk[kubeletConfig].Content) == s.MaxPods)
	}
	if kubelet := m.node.services["kubelet"]; !kubelet.Running || m.node.maxPods != s.MaxPods {
		all = append(all, fmt.Sprintf("kubelet read maxPods %d; running: %t", m.node.maxPods, kubelet.Running))
	}
	if now := m.node.sysctls[sysctlKey]; s.Sysctl != "" && now != s.Sysctl {
		all = append(all, sysctlKey+" is "+now)
	}
	return all
}

// isForeign reports whether the path has what it would have without the agent.
func (m *model) isForeign(path string) bool {
	found := m.disk[path]
	return found == m.first[path] || slices.Contains(m.otherVersions[path], found) ||
		path == azureJSON && !found.exists() && m.forgotCloud
}

// mustBeOn fails unless the node is wholly on one of the configs, and keeps those that it is on.
func (m *model) mustBeOn(configs ...settings) {
	m.t.Helper()
	var reasons []string
	m.on = nil
	for _, s := range configs {
		if differences := m.differences(s); differences == nil {
			m.on = append(m.on, s)
		} else {
			reasons = append(reasons, fmt.Sprintf("%+v: %s", s, strings.Join(differences, "; ")))
		}
	}
	if m.on == nil {
		m.t.Fatalf("the node is on none of these:\n%s", strings.Join(reasons, "\n"))
	}
}

// checkNothingLost allows the one loss that is meant: a pool without cloud credentials keeps no old azure.json.
func (m *model) checkNothingLost(before tree) {
	m.t.Helper()
	for mark, path := range m.marks {
		has := func(content string) bool { return strings.Contains(content, mark) }
		// A temporary file was never the only copy, until someone overwrote the other.
		was := slices.DeleteFunc(before.holders(has), func(path string) bool { return strings.HasSuffix(path, "-tmp") })
		if len(was) > 0 && m.disk.holders(has) == nil && (path != azureJSON || !m.forgotCloud) {
			m.t.Fatalf("%s, which someone put in %s, is gone; it was in %v", mark, path, was)
		}
	}
}

// checkEditsAreNamed is for those that the command has taken from their places.
func (m *model) checkEditsAreNamed(before tree, said string) {
	m.t.Helper()
	isKept := func(path string) bool { return within(path, editsDir) }
	isNamed := func(path string) bool { return strings.Contains(said, path) }
	for mark, path := range m.marks {
		now := m.disk.holders(func(content string) bool { return strings.Contains(content, mark) })
		moved := strings.Contains(before[path].Content, mark) && len(now) > 0 && isKept(now[0]) && isKept(now[len(now)-1])
		if moved && !slices.ContainsFunc(now, isNamed) {
			m.t.Fatalf("nothing says that the edit of %s is kept as %v", path, now)
		}
	}
}

func (m *model) checkNothingLeaked(said string) {
	m.t.Helper()
	if strings.Contains(said, m.node.keyLine) {
		m.t.Fatalf("the private key is in the output: %s", said)
	}
	for _, value := range m.everPlanted() {
		if value.isIn(said) {
			m.t.Fatalf("%s is in the output: %s", value.token(), said)
		}
		if m.retired[value] {
			m.mustBeGone(value.token(), value.isIn)
		}
	}
}

func (m *model) mustBeGone(what string, isIn func(string) bool) {
	m.t.Helper()
	// Without the history, nothing tells a secret in an edited file from the edit.
	holders := slices.DeleteFunc(m.disk.holders(isIn), func(path string) bool {
		return m.forgetful || m.lostHistory && within(path, editsDir)
	})
	if len(holders) > 0 {
		m.t.Fatalf("%s is still in %v", what, holders)
	}
}

// checkSecretsAreCurrent is for a node on the latest config. The daemon has not seen a rotated variable.
func (m *model) checkSecretsAreCurrent(byDaemon bool) {
	m.t.Helper()
	isInUse := func(path string) bool { return !within(path, stateDir) }
	for _, value := range m.everPlanted() {
		wanted, latest := slices.Contains(m.config.secrets(), value.secretName), value == m.current(value.secretName)
		switch {
		case wanted && byDaemon && value.from == fromEnv:
		case !wanted || !latest:
			m.mustBeGone(value.token(), value.isIn)
			m.retired[value] = !latest && value.from == inline
		case len(m.drifted) == 0 && !slices.ContainsFunc(m.disk.holders(value.isIn), isInUse):
			m.t.Fatalf("%s is not in place", value.token())
		}
	}
}

func (m *model) checkReset() {
	m.t.Helper()
	for _, path := range slices.Concat(m.first.paths(), m.disk.paths()) {
		found := m.disk[path]
		switch {
		case path == stateDir || path == stateDir+"/lock" || within(path, editsDir) || m.isForeign(path):
		case m.lostIndex && found.Mode.IsDir() && !within(path, stateDir):
		case m.forgetful && !within(path, stateDir):
		default:
			m.t.Fatalf("after the reset %s is %v, and at first it was %v", path, found, m.first[path])
		}
	}
	for _, value := range m.everPlanted() {
		m.mustBeGone(value.token(), value.isIn)
	}
	m.mustBeGone("the private key", func(content string) bool { return strings.Contains(content, m.node.keyLine) })
	if m.node.services["kubelet"].Running {
		m.t.Fatalf("kubelet runs after the reset")
	}
}

// losses is what damage has cost the agent, and so what it no longer promises.
type losses struct {
	// damaged has what damage last left of each copy of a document.
	damaged map[string]entry
	// Without the index, empty folders may outlast a reset. Without the history, there is no way back.
	lostIndex, lostHistory bool
	// forgetful is set if the index was lost when the history could not stand in. Files that no later config
	// names may then stay, secrets included, and an original may be kept as an edit. None is lost even so.
	forgetful bool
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

var modes = []fs.FileMode{0o644, 0o600, 0o640, 0o755}
