package cse

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/host"
)

const (
	unitPath       = "/etc/systemd/system/kubelet.service"
	kubeconfigPath = "/var/lib/kubelet/kubeconfig"
	caPath         = "/etc/kubernetes/certs/ca.crt"
	azureJSONPath  = "/etc/kubernetes/azure.json"
	stackPath      = "/etc/kubernetes/azurestackcloud.json"
)

// block is PEM that only has to parse.
func block(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func keyVariable(content string) string { return encode(block("RSA PRIVATE KEY", content)) }

func certVariable(content string) string { return encode(block("CERTIFICATE", content)) }

func kubeconfigFor(server string) string {
	return "apiVersion: v1\nkind: Config\nclusters:\n- name: local\n  cluster:\n    server: " + server + "\n#EOF\n"
}

func workerFiles() map[string]string {
	return map[string]string{
		defaultsPath:                       "KUBELET_CONFIG=--cloud-provider=external --max-pods=30\n#EOF\n",
		kubeconfigPath:                     kubeconfigFor("https://192.0.2.1:443"),
		caPath:                             block("CERTIFICATE", "ca"),
		"/etc/kubernetes/certs/client.crt": block("CERTIFICATE", "client"),
		kubeletScriptPath:                  "#!/bin/bash\n#EOF\n",
	}
}

// testNode is a folder that stands for a node.
type testNode struct {
	host.View
	t testing.TB
}

func newNode(t testing.TB, layers ...map[string]string) testNode {
	layout := host.LayoutOf(host.Linux)
	node := testNode{View: host.View{Layout: layout,
		Files: host.Disk{Layout: layout, Root: filepath.Join(t.TempDir(), "node")}}, t: t}
	for _, files := range layers {
		for path, content := range files {
			node.write(path, content)
		}
	}
	return node
}

func (n testNode) write(path, content string) {
	n.t.Helper()
	located := n.Files.Locate(path)
	if err := os.MkdirAll(filepath.Dir(located), 0o755); err != nil {
		n.t.Fatal(err)
	}
	if err := os.WriteFile(located, []byte(content), 0o600); err != nil {
		n.t.Fatal(err)
	}
}

// variables takes space-separated pairs, over the least that a worker needs.
func variables(pairs string) Variables {
	return FromEnviron(strings.Fields("TENANT_ID=tenant " + clientKey + "=" + keyVariable("kubelet") + " " + pairs))
}

func quietLog() logrus.FieldLogger {
	log := logrus.New()
	log.SetOutput(io.Discard)
	return log
}

// awaitNow is Await with a deadline that has passed.
func (n testNode) awaitNow(vars Variables) ([]decode.Source, error) {
	ctx, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	return Await(ctx, vars, n.View, quietLog())
}

func (n testNode) load(pairs string) (*config.NodeConfig, config.Findings) {
	n.t.Helper()
	layers, err := n.awaitNow(variables(pairs))
	if err != nil {
		n.t.Fatal(err)
	}
	return decode.Load(layers...)
}

func (n testNode) loadValid(pairs string) *config.NodeConfig {
	n.t.Helper()
	cfg, findings := n.load(pairs)
	if len(findings) > 0 {
		n.t.Fatal(findings)
	}
	return cfg
}

func content(t *testing.T, value config.Value) string {
	t.Helper()
	data, err := config.Resolver{}.Bytes(t.Context(), value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
