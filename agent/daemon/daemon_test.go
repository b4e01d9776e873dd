//go:build linux

package daemon

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
	"azure-node-agent/test/must"
)

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func silentLog() *logrus.Logger {
	log := logrus.New()
	log.SetOutput(io.Discard)
	return log
}

func TestGoroutinesAndDescriptorsStayFlat(t *testing.T) {
	root, layout := t.TempDir(), host.LayoutOf(host.Linux)
	step := resource.Step{Name: "a", Plan: func(context.Context) (resource.Plan, error) {
		return resource.Want(resource.File{Path: "/etc/f", Content: []byte("right")}), nil
	}}
	graph := agent.Graph{
		Revision: store.Revision{
			Revision: load.Revision{Name: "one"},
			Settings: store.Settings{Daemon: config.Daemon{RepairDrift: true}},
		},
		Steps: func(host.View) []resource.Step { return []resource.Step{step} },
		Keep:  func(host.View) (store.Source, load.Secrets) { return store.Source{Revision: "one"}, nil },
	}
	var beats, announced atomic.Int32
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- Run(ctx, Options{
			Engine: agent.Options{
				Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}, Log: silentLog(),
				Load: func(context.Context, host.View, store.Source) (agent.Graph, error) { return graph, nil },
			},
			Timeout: time.Minute, Heartbeat: 10 * time.Millisecond, Alive: func() { beats.Add(1) },
			Announce: func(context.Context, report.Run) { announced.Add(1) },
		})
	}()
	defer func() { cancel(); must.Succeed(t, <-ended) }()
	until(t, "the first run and a heartbeat", func() bool { return announced.Load() > 0 && beats.Load() > 0 })
	descriptors := func() int { open, _ := os.ReadDir("/proc/self/fd"); return len(open) }
	goroutines, open := runtime.NumGoroutine(), descriptors()

	path := filepath.Join(root, "etc/f")
	for range 20 {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		must.Succeed(t, err)
		for range 500 {
			_, err = file.WriteString("x")
			must.Succeed(t, err)
		}
		must.Succeed(t, file.Close())
		until(t, "the repair", func() bool { content, _ := os.ReadFile(path); return string(content) == "right" })
	}
	until(t, "the first counts", func() bool { return runtime.NumGoroutine() <= goroutines && descriptors() <= open })
	if n := announced.Load(); n != 1 {
		t.Errorf("%d runs were announced, want 1", n)
	}
}

// Secret stores rotate by swapping a link to a folder.
func TestWatcherFollowsLinks(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must.Succeed(t, os.Mkdir(at("v1"), 0o700))
	must.Succeed(t, os.Mkdir(at("v2"), 0o700))
	for link, target := range map[string]string{"data": "v1", "next": "v2", "secret": "data/secret", "loop": "loop"} {
		must.Succeed(t, os.Symlink(target, at(link)))
	}
	for i, change := range []func() error{
		func() error { return os.WriteFile(at("v1/secret"), nil, 0o600) },
		func() error { return os.Rename(at("next"), at("data")) },
		func() error { return os.WriteFile(at("v2/secret"), nil, 0o600) },
	} {
		w, err := newWatcher(t.Context(), silentLog())
		must.Succeed(t, err)
		w.watch([]string{at("secret"), at("loop")})
		must.Succeed(t, change())
		select {
		case <-w.changed:
		case <-time.After(time.Minute):
			t.Fatalf("change %d went unseen", i)
		}
	}
}
