//go:build linux

package agent_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"azure-node-agent/agent"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

var kubelet = wants("kubelet", []string{"a"}, resource.Service{Name: "kubelet"})

func TestAServiceRestartsOnlyWhenItsFilesChange(t *testing.T) {
	m := newMachine(t.TempDir())
	for _, test := range []struct {
		files []resource.Resource
		want  []string
	}{
		{
			[]resource.Resource{file("/etc/flags", "1", "kubelet"), file("/etc/ca", "1", "kubelet")},
			[]string{"create /etc/flags", "create /etc/ca", "start kubelet", "enable kubelet"},
		},
		{
			[]resource.Resource{file("/etc/flags", "1", "kubelet"), file("/etc/ca", "1", "kubelet"), file("/etc/other", "1")},
			[]string{"create /etc/other"},
		},
		{
			[]resource.Resource{file("/etc/flags", "2", "kubelet"), file("/etc/ca", "2", "kubelet")},
			[]string{"delete /etc/other", "update /etc/flags", "update /etc/ca", "restart kubelet"},
		},
		{[]resource.Resource{file("/etc/flags", "2", "kubelet")}, []string{"delete /etc/ca", "restart kubelet"}},
		{
			[]resource.Resource{secretFile("/etc/flags", "2", "kubelet")},
			[]string{"update /etc/flags"},
		},
		{[]resource.Resource{resource.File{Path: "/etc/flags", Keep: true}}, nil},
	} {
		equal(t, "changes", changes(m.mustRun(t, wants("a", nil, test.files...), kubelet)), test.want)
	}
	equal(t, "starts", m.starts["kubelet"], 3)
}

func TestAStepThatDoesNotRunRemovesNothing(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "1", "kubelet")), kubelet)

	m.run(failing("a", errors.New("no")), kubelet)
	empty := []resource.Step{wants("a", nil), kubelet}
	for _, selection := range []store.Selection{{Skip: []string{"a"}}, {Only: []string{"kubelet"}}} {
		equal(t, fmt.Sprint(selection), statuses(m.runOnly(selection, empty...)), []string{"a skipped", "kubelet unchanged"})
	}
	equal(t, "the file", m.tree()["/etc/f"], "0644 1")

	// The restart stays pending while the service's own step is left out.
	equal(t, "--only a", changes(m.runOnly(store.Selection{Only: []string{"a"}}, empty...)), []string{"delete /etc/f"})
	equal(t, "whole run", changes(m.mustRun(t, wants("a", nil), kubelet)), []string{"restart kubelet"})
}

func TestTheFilesOfAStepThatIsGoneAreRemoved(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil), wants("old", nil, file("/etc/old/f", "1", "kubelet"), file("/etc/kept", "1")), kubelet)
	report := m.mustRun(t, wants("a", nil, file("/etc/kept", "1")), kubelet)
	equal(t, "changes", changes(report)[len(changes(report))-2:], []string{"delete /etc/old/f", "restart kubelet"})
	equal(t, "tree", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/kept": "0644 1"})
}

func TestWhatOthersWroteIsNotLost(t *testing.T) {
	m := newMachine(t.TempDir())
	m.put(t, "/etc/f", "the image's", 0o640)
	m.put(t, "/etc/target", "linked", 0o644)
	equal(t, "link", os.Symlink("target", filepath.Join(m.root, "etc/link")), nil)
	before := m.nodeFiles()

	step := wants("a", nil, file("/etc/f", "ours"), file("/etc/link", "ours"))
	m.mustRun(t, step)
	equal(t, "the link's target", m.tree()["/etc/target"], "0644 linked")
	m.put(t, "/etc/f", "an operator's edit", 0o644)
	_, kept, _ := strings.Cut(m.mustRun(t, step).Changes()[0].Detail, "the edit is kept as ")
	equal(t, "the edit", m.tree()[kept], "0600 an operator's edit")

	equal(t, "changes", changes(m.mustRun(t, wants("a", nil))), []string{"restore /etc/f", "restore /etc/link"})
	equal(t, "tree", m.nodeFiles(), before)
}

func TestAForgottenCredentialIsNowhere(t *testing.T) {
	m := newMachine(t.TempDir())
	credential := func(content string) resource.Step {
		return wants("a", nil, resource.File{Path: "/etc/azure.json", Content: []byte(content), Mode: 0o600})
	}
	m.put(t, "/etc/azure.json", "password 1", 0o600)
	m.mustRun(t, credential("password 2"))
	m.put(t, "/etc/azure.json", "password 3", 0o600)
	m.mustRun(t, credential("password 4"))
	m.put(t, "/etc/.azure.json.agent-tmp", "password 5, left by a crash", 0o600)
	m.mustRun(t, plans("a", nil, func(context.Context) (resource.Plan, error) {
		return resource.Plan{Skipped: true, Forget: []string{"/etc/azure.json"}}, nil
	}))
	equal(t, "holders", m.holders("password"), nil)
}

func TestAFileThatIsHandedOverOrAmended(t *testing.T) {
	m := newMachine(t.TempDir())
	token := resource.File{Path: "/etc/token", Content: []byte("t0ken"), Mode: 0o600, HandOver: true}
	m.mustRun(t, wants("a", nil, token, file("/etc/f", "draft")),
		wants("b", []string{"a"}, resource.File{Path: "/etc/f", Content: []byte("final"), Amends: true}))
	equal(t, "second run", changes(m.mustRun(t, wants("a", nil, file("/etc/f", "final")), wants("b", nil))), nil)
	equal(t, "third run", changes(m.mustRun(t, wants("a", nil, resource.File{Path: token.Path, Absent: true}))),
		[]string{"delete /etc/f", "delete /etc/token"})
	equal(t, "holders", m.holders("t0ken"), nil)
}

func TestLinksDoNotLeadOutOfTheRoot(t *testing.T) {
	m, outside := newMachine(t.TempDir()), newMachine(t.TempDir())
	equal(t, "link", os.Symlink(outside.root, filepath.Join(m.root, "etc")), nil)
	m.put(t, outside.root+"/there", "", 0o644)
	m.mustRun(t, wants("a", nil, file("/etc/f", "1")))
	equal(t, "outside", len(outside.tree()), 0)
	equal(t, "inside", m.tree()[outside.root+"/f"], "0644 1")
}

func TestAnySequenceOfPlansConvergesAndCanBeUndone(t *testing.T) {
	equal(t, "seed", errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")), nil)
	paths := []string{"/etc/a", "/etc/b", "/etc/d/c", "/opt/x/y/z"}
	rapid.Check(t, func(r *rapid.T) {
		m := newMachine(t.TempDir())
		content, mode := rapid.SampledFrom([]string{"", "1", "2\n", "\x00"}), rapid.SampledFrom([]fs.FileMode{0o600, 0o644})
		for _, path := range rapid.SliceOfDistinct(rapid.SampledFrom(paths), rapid.ID).Draw(r, "image") {
			m.put(r, path, content.Draw(r, "content"), mode.Draw(r, "mode"))
		}
		image := m.nodeFiles()

		for range rapid.IntRange(1, 3).Draw(r, "runs") {
			var files []resource.Resource
			for _, path := range rapid.SliceOfDistinct(rapid.SampledFrom(paths), rapid.ID).Draw(r, "files") {
				files = append(files, resource.File{
					Path: path, Content: []byte(content.Draw(r, "content")), Mode: mode.Draw(r, "mode"),
					Restarts: []string{"kubelet"},
				})
			}
			steps := []resource.Step{wants("a", nil, files...), kubelet}
			dry, before := m.options(steps...), fmt.Sprint(m.tree())
			dry.DryRun = true
			predicted := agent.Run(t.Context(), dry)
			if fmt.Sprint(m.tree()) != before {
				r.Fatalf("the dry run changed the tree")
			}
			for i, step := range m.mustRun(r, steps...).Steps {
				if fmt.Sprint(step.Changes) != fmt.Sprint(predicted.Steps[i].Changes) {
					r.Fatalf("predicted %v, but did %v", predicted.Steps[i].Changes, step.Changes)
				}
			}
			if again := m.mustRun(r, steps...); again.Changed {
				r.Fatalf("a second run did %v", changes(again))
			}
		}

		m.mustRun(r, wants("a", nil), kubelet)
		if fmt.Sprint(m.nodeFiles()) != fmt.Sprint(image) {
			r.Fatalf("asking for nothing left %q, not %q", m.nodeFiles(), image)
		}
	})
}
