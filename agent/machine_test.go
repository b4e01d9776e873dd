//go:build linux

package agent_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

const stateDir = "/var/lib/azure-node-agent"

// machine is a real folder with a model of a running system, into which faults can be injected.
// The tests in test/e2e use the real systemd.
type machine struct {
	root string
	// graphs has the latest graph of each revision.
	graphs sync.Map

	mu sync.Mutex
	// before may fail any change to the disk or to a service.
	before func(operation, target string) error
	// beforeStatus may fail a question about a service.
	beforeStatus func(operation, target string) error
	services     map[string]host.ServiceStatus
	// seen is the tree as each service found it when it last started.
	seen    map[string]map[string]string
	starts  map[string]int
	sysctls map[string]string
	modules map[string]bool
	users   map[string]host.Account
	// closed is the firewall.
	closed      []netip.AddrPort
	firewallErr error
}

func newMachine(root string) *machine {
	return &machine{
		root: root, services: map[string]host.ServiceStatus{}, seen: map[string]map[string]string{},
		starts: map[string]int{}, sysctls: map[string]string{}, modules: map[string]bool{},
		users: map[string]host.Account{},
	}
}

func (m *machine) host() host.Host {
	layout := host.LayoutOf(host.Linux)
	before := func(operation, path string) error { return m.change(operation, path, func() {}) }
	return host.Host{
		Layout: layout,
		Files:  host.Disk{Layout: layout, Root: m.root, Before: before},
		System: &host.System{Services: m, Kernel: m, Accounts: m},
	}
}

func (m *machine) options(steps ...resource.Step) agent.Options {
	log := logrus.New()
	log.SetOutput(io.Discard)
	graph := graphOf(steps, store.Selection{})
	m.graphs.Store(graph.Revision.Name, graph)
	return agent.Options{
		Host: m.host(), Log: log,
		Load: func(context.Context, host.View, store.Source) (agent.Graph, error) { return graph, nil },
		LoadRevision: func(_ context.Context, _ host.View, _ store.Source, old store.Revision) (agent.Graph, error) {
			latest, _ := m.graphs.Load(old.Name)
			return latest.(agent.Graph), nil
		},
	}
}

// graphOf names the revision after the steps, as a config would.
func graphOf(steps []resource.Step, selection store.Selection) agent.Graph {
	var config string
	for _, step := range steps {
		config += step.Name + step.Summary
	}
	name := store.Digest([]byte(config))[:10]
	return agent.Graph{
		Revision: store.Revision{Revision: load.Revision{Name: name, Config: name}, Selection: selection},
		Steps:    func(host.View) []resource.Step { return steps },
		Keep: func(host.View) (store.Source, load.Secrets) {
			return store.Source{Revision: name, Selection: selection}, nil
		},
	}
}

func (m *machine) runOnly(selection store.Selection, steps ...resource.Step) report.Run {
	options := m.options()
	options.Load = func(context.Context, host.View, store.Source) (agent.Graph, error) {
		return graphOf(steps, selection), nil
	}
	return agent.Run(context.Background(), options)
}

func (m *machine) run(steps ...resource.Step) report.Run {
	return agent.Run(context.Background(), m.options(steps...))
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func (m *machine) mustRun(t fataler, steps ...resource.Step) report.Run {
	t.Helper()
	outcome := m.run(steps...)
	if outcome.Result != report.ResultSucceeded {
		t.Fatalf("step %s: %s", outcome.FailedStep, outcome.Error)
	}
	return outcome
}

func (m *machine) put(t fataler, path, content string, mode fs.FileMode) {
	t.Helper()
	path = filepath.Join(m.root, path)
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatalf("%v", err)
	}
}

// tree maps each path to its mode and content.
func (m *machine) tree() map[string]string {
	tree := map[string]string{}
	_ = filepath.Walk(m.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != m.root {
			content, _ := os.ReadFile(path)
			link, _ := os.Readlink(path)
			tree[strings.TrimPrefix(path, m.root)] = fmt.Sprintf("%04o %s%s", info.Mode().Perm(), link, content)
		}
		return nil
	})
	return tree
}

// nodeFiles is the tree without the agent's own folder.
func (m *machine) nodeFiles() map[string]string {
	tree := m.tree()
	maps.DeleteFunc(tree, func(path, _ string) bool { return strings.HasPrefix(path, "/var") })
	return tree
}

func (m *machine) holders(text string) (paths []string) {
	for path, content := range m.tree() {
		if strings.Contains(content, text) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (m *machine) change(operation, target string, apply func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.before != nil {
		if err := m.before(operation, target); err != nil {
			return err
		}
	}
	apply()
	return nil
}

func (m *machine) changeService(operation, name string, apply func(*host.ServiceStatus)) error {
	return m.change(operation, name, func() {
		status := m.services[name]
		apply(&status)
		m.services[name] = status
	})
}

func (m *machine) Status(_ context.Context, name string) (host.ServiceStatus, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.beforeStatus != nil {
		if err := m.beforeStatus("status", name); err != nil {
			return host.ServiceStatus{}, err
		}
	}
	return m.services[name], nil
}

func (m *machine) Log(context.Context, string, time.Time) ([]string, error) {
	return []string{"Starting it...", "the service's last words"}, nil
}

func (m *machine) Start(ctx context.Context, name string) error {
	if status, _ := m.Status(ctx, name); status.Running {
		return nil
	}
	return m.Restart(ctx, name)
}

func (m *machine) Restart(_ context.Context, name string) error {
	return m.changeService("start", name, func(s *host.ServiceStatus) {
		s.Running, m.seen[name] = true, m.nodeFiles()
		m.starts[name]++
	})
}

func (m *machine) Stop(_ context.Context, name string) error {
	return m.changeService("stop", name, func(s *host.ServiceStatus) { s.Running = false })
}

func (m *machine) Enable(_ context.Context, name string) error {
	return m.changeService("enable", name, func(s *host.ServiceStatus) { s.Enabled = true })
}

func (m *machine) Disable(_ context.Context, name string) error {
	return m.changeService("disable", name, func(s *host.ServiceStatus) { s.Enabled = false })
}

func (m *machine) Sysctl(key string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok := m.sysctls[key]; ok {
		return value + "\n", nil
	}
	return "", fs.ErrNotExist
}

func (m *machine) SetSysctl(key, value string) error {
	return m.change("sysctl", key, func() { m.sysctls[key] = strings.ReplaceAll(value, " ", "\t") })
}

func (m *machine) HasModule(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.modules[name]
}

func (m *machine) LoadModule(_ context.Context, name string) error {
	return m.change("modprobe", name, func() { m.modules[name] = true })
}

func (m *machine) Lookup(name string) (host.Account, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if account, ok := m.users[name]; ok {
		return account, nil
	}
	return host.Account{}, fs.ErrNotExist
}

func (m *machine) AddSystemUser(_ context.Context, name string) error {
	return m.change("useradd", name, func() { m.users[name] = host.Account{UID: 999, GID: 999} })
}

func (m *machine) AddToGroup(_ context.Context, name, group string) error {
	return m.change("usermod", name, func() {
		account := m.users[name]
		account.Groups = append(account.Groups, group)
		m.users[name] = account
	})
}

func (m *machine) ClearExpiry(_ context.Context, name string) error {
	return m.change("chage", name, func() {
		account := m.users[name]
		account.Expires = false
		m.users[name] = account
	})
}

// wants puts in the summary what a config would hold of the resources: no secret, and no code.
func wants(name string, needs []string, resources ...resource.Resource) resource.Step {
	step := plans(name, needs, func(context.Context) (resource.Plan, error) { return resource.Want(resources...), nil })
	for _, wanted := range resources {
		switch known := wanted.(type) {
		case resource.File:
			if known.IsSecret() {
				wanted = resource.File{Path: known.Path}
			}
		case resource.Action:
			wanted = resource.Action{Name: known.Name, Once: known.Once}
		case resource.Check:
			wanted = resource.Check{Name: known.Name}
		}
		step.Summary += fmt.Sprint(wanted)
	}
	return step
}

func plans(name string, needs []string, plan func(context.Context) (resource.Plan, error)) resource.Step {
	return resource.Step{Name: name, Needs: needs, Plan: plan}
}

func file(path, content string, restarts ...string) resource.File {
	return resource.File{Path: path, Content: []byte(content), Mode: 0o644, Restarts: restarts}
}

func changes(outcome report.Run) (all []string) {
	for _, change := range outcome.Changes() {
		all = append(all, change.Action+" "+change.Target)
	}
	return all
}

func statuses(outcome report.Run) (all []string) {
	for _, step := range outcome.Steps {
		all = append(all, step.Name+" "+string(step.Status))
	}
	return all
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}
