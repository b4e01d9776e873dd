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
	"azure-node-agent/metadata"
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
	base     decode.Source
	instance *metadata.Instance
	log      *logrus.Logger
}

func newPool(tb testing.TB) pool {
	tb.Helper()
	authority := lab.NewAuthority(tb)
	client := authority.NodeCertificate(tb, "vm1")
	log := logrus.New()
	log.SetOutput(io.Discard)
	return pool{log: log, instance: must.Value(metadata.ParseInstance(standin.NewVM("VM1", "10.240.0.4").Document())), base: layer(object{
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
	return agent.Options{
		Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}, Log: p.log,
		Load: func(_ context.Context, node host.View) (agent.Graph, error) {
			cfg, findings := decode.Load(append([]decode.Source{p.base}, layers...)...)
			options := steps.Options{Host: node, Log: p.log, Instance: p.instance, Config: cfg}
			if err := append(findings, steps.Validate(options)...).Err(); err != nil {
				return agent.Graph{}, err
			}
			return agent.Graph{Steps: steps.Graph(options)}, nil
		},
	}
}

func (p pool) run(root string, layers ...decode.Source) agent.Report {
	return agent.Run(context.Background(), p.options(root, layers...))
}

func succeeded(t fataler, report agent.Report) agent.Report {
	t.Helper()
	if report.Result != agent.ResultSucceeded {
		t.Fatalf("%s", report.Outcome())
	}
	return report
}

func read(root, path string) string {
	return string(must.Value(os.ReadFile(filepath.Join(root, path))))
}
