//go:build linux

// Package inputs takes configs through the real steps and engine into a folder, in this process.
package inputs

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"
	"pgregory.net/rapid"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

// object is a part of a config, as it is written to JSON.
type object = map[string]any

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t *testing.T, checks string, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must.Do(flag.Set("rapid.seed", "1"))
	}
	must.Do(flag.Set("rapid.checks", checks))
	rapid.Check(t, property)
}

// pool is a worker's whole config, for layers to go over.
type pool struct {
	base decode.Source
	// dir holds the layers, and IMDS's answer.
	dir string
	log *logrus.Logger
}

func newPool(tb testing.TB) pool {
	tb.Helper()
	authority := lab.NewAuthority(tb)
	client := authority.NodeCertificate(tb, "vm1")
	log := logrus.New()
	log.SetOutput(io.Discard)
	dir := tb.TempDir()
	must.Do(os.WriteFile(dir+"/imds.json", standin.NewVM("VM1", "10.240.0.4").Document(), 0o600))
	return pool{log: log, dir: dir, base: layer(object{
		"apiVersion": config.APIVersion, "kind": config.Kind,
		"cluster":       object{"apiServer": "https://192.0.2.1:6443", "ca": authority.CA},
		"credentials":   object{"clientCert": client.Cert, "clientKey": client.Key},
		"kubelet":       object{"version": "1.34.3"},
		"cloudProvider": object{"config": object{"tenantId": "t", "aadClientId": "c", "aadClientSecret": "the-first-secret"}},
	})}
}

func layer(fields object) decode.Source {
	return decode.Source{Name: "layer", Data: must.Value(json.Marshal(fields))}
}

// options are those of `agent run --root`.
func (p pool) options(root string, layers ...decode.Source) agent.Options {
	layout := host.LayoutOf(host.Linux)
	loader, request := steps.Loader{Log: p.log}, load.Request{IMDSFile: p.dir + "/imds.json"}
	for _, layer := range append([]decode.Source{p.base}, layers...) {
		request.Configs = append(request.Configs, p.dir+"/"+store.Digest(layer.Data))
		must.Do(os.WriteFile(request.Configs[len(request.Configs)-1], layer.Data, 0o600))
	}
	return agent.Options{
		Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}, Log: p.log,
		Load: func(ctx context.Context, node host.View, _ store.Source) (agent.Graph, error) {
			return loader.Graph(ctx, node, store.Source{Request: request})
		},
		LoadRevision: loader.Revision,
	}
}

func (p pool) run(root string, layers ...decode.Source) report.Run {
	return agent.Run(context.Background(), p.options(root, layers...))
}

func succeeded(t fataler, outcome report.Run) report.Run {
	t.Helper()
	if outcome.Result != report.ResultSucceeded {
		t.Fatalf("%s", outcome.Outcome())
	}
	return outcome
}

func read(root, path string) string {
	return string(must.Value(os.ReadFile(filepath.Join(root, path))))
}
