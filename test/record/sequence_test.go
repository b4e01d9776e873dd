//go:build linux

// Package record plays sequences of what befalls a node through the real loader, steps and engine, and checks
// after each step that nothing is lost, leaked or brought back.
package record

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"azure-node-agent/test/must"
)

var sequences = flag.Int("sequences", 100, "how many sequences to draw; -rapid.seed picks others")

// image is the node before the agent.
type image struct {
	// WholeGraph runs every step of a worker, which costs several times as much as the main ones.
	WholeGraph, VolatileInputs bool
	Files                      []edit
}

// step is an event, a command, or one after the other.
type step struct {
	Config *settings `json:",omitempty"`
	Rotate bool      `json:",omitempty"`
	Edit   *edit     `json:",omitempty"`
	Damage *damage   `json:",omitempty"`

	Command    command  `json:",omitempty"`
	Only, Skip []string `json:",omitempty"`
	// Revision picks one of those that are known.
	Revision int `json:",omitempty"`
	KillAt   int `json:",omitempty"`
	// NoDryRun saves time.
	NoDryRun bool `json:",omitempty"`
}

func (s step) String() string { return string(must.Value(json.Marshal(s))) }

type command string

const (
	run        command = "run"
	follow     command = "follow"
	repair     command = "repair"
	rollback   command = "rollback"
	rollbackTo command = "rollback --to"
	reset      command = "reset"
)

type edit struct {
	Path string
	Kind editKind
	Mode fs.FileMode
}

type editKind string

const (
	appendTo      editKind = "append"
	replace       editKind = "replace"
	labelled      editKind = "replace, with an extended attribute"
	remove        editKind = "delete"
	linkToFile    editKind = "a link to a file"
	danglingLink  editKind = "a link to nothing"
	linkToFolder  editKind = "a link to a folder"
	folderInPlace editKind = "a folder"
)

type damage struct {
	Copies []string
	Kind   damageKind
	At     int
}

type damageKind string

const (
	truncate damageKind = "truncate"
	flip     damageKind = "flip"
	unlink   damageKind = "delete"
)

const (
	index   = stateDir + "/state.json"
	history = stateDir + "/revisions.json"
	// fileOrFolder is a file in some configs, and holds one in others.
	fileOrFolder = "/etc/pool/a"
)

func copiesOf(document string) []string { return []string{document, document + ".copy"} }

var (
	modes     = []fs.FileMode{0o644, 0o600, 0o640, 0o755}
	filePaths = []string{"/etc/motd", "/lib/x.conf", "/usr/lib/x.conf", fileOrFolder, fileOrFolder + "/b", "/opt/d/e/f"}
	editPaths = []string{
		"/etc/motd", "/etc/motd", "/usr/lib/x.conf", "/usr/lib/x.conf", azureJSON, azureJSON, kubeletFlags, containerdConfig,
		layout.Paths.ClientKey, layout.Paths.CA, "/opt/d/e/f", fileOrFolder, fileOrFolder + "/b",
	}
)

// below draws evenly. Rapid favours small numbers, which would leave the late writes of a command untried.
func below(t *rapid.T, limit int) int {
	drawn := uint64(rapid.Uint32().Draw(t, "number"))<<8 | uint64(rapid.Byte().Draw(t, "number"))
	return int((drawn * 0x9e3779b97f4a7c15 >> 32) % uint64(limit))
}

func oneOf[T any](t *rapid.T, choices ...T) T { return choices[below(t, len(choices))] }

func drawSettings(t *rapid.T) *settings {
	s := &settings{
		MaxPods: oneOf(t, 30, 40, 50), Sysctl: oneOf(t, "", "1024", "4096"),
		Sandbox: oneOf(t, "", "", "example.com/pause:1", "example.com/pause:2"),
		Cloud:   oneOf(t, inline, inline, fromFile, fromEnv, ""),
		Flaw:    oneOf(t, "", "", "", "", "", "", "", invalid, missingFile, badSysctl, fatalSetting, fatalSetting),
	}
	for _, choices := range [][]string{filePaths[:1], filePaths[1:3], filePaths[3:5], filePaths[5:]} {
		if oneOf(t, false, true) {
			file := fileSetting{
				Path: oneOf(t, choices...), Content: oneOf(t, "one\n", "two\n"), Mode: oneOf(t, modes...),
				Secret: oneOf(t, "", "", "", inline, fromFile, fromEnv),
			}
			if file.Mode&0o004 == 0 {
				// The loader takes a change of this for a rotation, which no undo takes back.
				file.Content = "private\n"
			}
			s.Files = append(s.Files, file)
		}
	}
	return s
}

func drawEdit(t *rapid.T) edit {
	e := edit{Path: oneOf(t, editPaths...), Mode: oneOf(t, modes...), Kind: oneOf(t,
		appendTo, appendTo, appendTo, appendTo, replace, replace, labelled, labelled, remove, remove,
		linkToFile, linkToFile, danglingLink, oneOf(t, linkToFolder, folderInPlace))}
	if e.Path == fileOrFolder && (e.Kind == linkToFolder || e.Kind == danglingLink) {
		// The model knows the real paths only behind the image's own link.
		e.Kind = folderInPlace
	}
	return e
}

func drawDamage(t *rapid.T) *damage {
	copies := copiesOf(oneOf(t, index, history))
	return &damage{
		Copies: oneOf(t, copies[:1], copies[:1], copies[1:], copies, copies, append(copiesOf(index), copiesOf(history)...)),
		Kind:   oneOf(t, truncate, flip, unlink), At: below(t, 1<<16),
	}
}

func drawStep(t *rapid.T) (s step) {
	s.Command = oneOf(t, run, run, run, follow, follow)
	switch event := below(t, 20); {
	case event < 7:
		s.Config = drawSettings(t)
	case event < 9:
		s.Rotate = true
	case event < 13:
		s.Edit, s.Command = new(drawEdit(t)), oneOf(t, "", "", "", run, follow, repair)
	case event < 14:
		s.Damage, s.Command = drawDamage(t), oneOf(t, "", run, follow, repair, rollback, reset)
	default:
		s.Command, s.Revision = oneOf(t, follow, follow, repair, rollback, rollback, rollbackTo, reset), below(t, 4)
	}
	if s.Command == run && below(t, 8) == 7 {
		names := []string{oneOf(t, "files", "azure-json", "containerd", "kubelet-config", "kubelet")}
		if s.Only = names; oneOf(t, false, true) {
			s.Only, s.Skip = nil, names
		}
	}
	s.NoDryRun = oneOf(t, false, false, true)
	if s.Command != "" && below(t, 10) >= 7 {
		s.KillAt = 1 + below(t, oneOf(t, 15, 40, 40, 120))
	}
	return s
}

func TestNothingIsLostLeakedOrBroughtBack(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must.Do(flag.Set("rapid.seed", "1"))
	}
	must.Do(flag.Set("rapid.checks", fmt.Sprint(*sequences)))
	p, played, stepCount, kills := newPool(t), 0, 0, 0
	rapid.Check(t, func(t *rapid.T) {
		start := image{
			WholeGraph: below(t, 20) == 19, VolatileInputs: oneOf(t, false, true),
			Files: rapid.SliceOfN(rapid.Custom(drawEdit), 0, 4).Draw(t, "originals"),
		}
		// Most of what can go wrong needs a node that works.
		first := step{Config: drawSettings(t), Command: run, KillAt: oneOf(t, 0, 0, 0, 0, 0, 1+below(t, 120))}
		first.Config.Flaw = oneOf(t, "", "", first.Config.Flaw)
		first.NoDryRun = oneOf(t, false, true, true)
		last := step{Command: reset, NoDryRun: oneOf(t, false, true, true)}
		drawn := rapid.SliceOfN(rapid.Custom(drawStep), 1, 12).Draw(t, "steps")
		m := newModel(t, p, start)
		for _, s := range slices.Concat([]step{first}, drawn, []step{last}) {
			if stepCount++; m.play(s) {
				if kills++; oneOf(t, false, true) {
					stepCount++
					m.play(step{Command: follow})
				}
			}
		}
		played++
	})
	t.Logf("%d sequences, %d steps, %d kills", played, stepCount, kills)
}
