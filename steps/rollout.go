package steps

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/kubelet"
)

// AsKubelet returns the name and the credentials in kubelet's files, also under --root. The caller closes the client.
func AsKubelet(node host.View) (name string, _ *kubeapi.Client, _ error) {
	own, err := ownnode.Connect(node)
	return own.Name, own.Client, err
}

// NeedsDrain reports whether a run was refused because pods are on the node.
func NeedsDrain(run report.Run) bool { return strings.Contains(run.Error, kubelet.NeedsDrain) }

func discoveryRecordPath(node host.View) string {
	return facts.Given{Options: Options{Host: node}, Paths: node.Paths}.DiscoveryRecordPath()
}

// KubeletConfigCopy returns the node's copy of the cluster's kubelet-config as compact JSON, if it has one.
func KubeletConfigCopy(node host.View) string {
	content, _ := node.Files.ReadFile(discoveryRecordPath(node))
	return compactKubeletConfig(discovery.ParseRecord(content))
}

// LatestKubeletConfig returns the cluster's. If that cannot be had, it returns the node's copy.
func LatestKubeletConfig(ctx context.Context, node host.View) string {
	content, _ := node.Files.ReadFile(discoveryRecordPath(node))
	record := discovery.ParseRecord(content)
	if own, err := ownnode.Connect(node); err == nil {
		own.Config.Cluster.APIServer = own.Client.Server()
		record, _ = own.WithLatestKubeletConfig(ctx, record)
	}
	return compactKubeletConfig(record)
}

func compactKubeletConfig(record discovery.Record) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, record.KubeletConfig) // It fails only where there is none.
	return compact.String()
}

// WithKubeletConfig has a graph plan as if this were the node's copy, so that a run makes it so.
func WithKubeletConfig(graph agent.Graph, content string) agent.Graph {
	if declare := graph.Steps; declare != nil {
		graph.Steps = func(node host.View) []resource.Step {
			if files, isHost := node.Files.(host.Files); isHost {
				node.Files = withKubeletConfig{files, discoveryRecordPath(node), content}
			}
			return declare(node)
		}
	}
	return graph
}

type withKubeletConfig struct {
	host.Files
	recordPath, content string
}

func (f withKubeletConfig) ReadFile(path string) ([]byte, error) {
	content, err := f.Files.ReadFile(path)
	if path != f.recordPath || err != nil {
		return content, err
	}
	record := discovery.ParseRecord(content)
	if record.KubeletConfig == nil {
		return content, nil
	}
	record.KubeletConfig = json.RawMessage(f.content)
	return json.Marshal(record)
}
