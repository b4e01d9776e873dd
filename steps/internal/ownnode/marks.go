package ownnode

import (
	"bytes"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/host"
)

// LabelsFlag is read by kubelet only when it creates the Node.
const LabelsFlag = "--node-labels"

// LabelsPath holds the value that LabelsFlag should have, for as long as the flag lags behind.
func LabelsPath(layout host.Layout) string {
	return layout.Join(layout.Dir(layout.Paths.CloudConfig), "node-labels")
}

// SplitLabels sorts the labels of a flag. Kubelet puts the well-known ones, such as the zone, on the Node at each
// start, and a cloud controller may correct them. The agent looks after the rest.
func SplitLabels(list string) (agents, kubelets map[string]string, err error) {
	agents, err = labels.ConvertSelectorToLabelsMap(strings.TrimSpace(list))
	kubelets = map[string]string{}
	for _, key := range kubeletapis.KubeletLabels() {
		if value, found := agents[key]; found {
			kubelets[key] = value
			delete(agents, key)
		}
	}
	return agents, kubelets, err
}

// marks returns what kubelet would register with, and what the config asks for.
func (k Kubelet) marks() (inFlags, wanted cluster.Marks, err error) {
	flags := k.Config.Kubelet.Flags
	// A node that goes back to kubeadm keeps the labels of its own flags.
	if !k.Host.DefinesService("kubelet") && flags["--kubeconfig"] != k.Host.KubeadmKubeconfig() {
		return inFlags, wanted, nil
	}
	inFlags.Taints = strings.Fields(strings.ReplaceAll(flags["--register-with-taints"], ",", " "))
	if inFlags.Labels, _, err = SplitLabels(flags[LabelsFlag]); err != nil {
		return inFlags, wanted, fmt.Errorf("kubelet's %s is damaged: %w", LabelsFlag, err)
	}
	wanted = inFlags
	path := LabelsPath(k.Host.Layout)
	newer, err := k.Host.ReadIfPresent(path)
	if err != nil || newer == nil {
		return inFlags, wanted, err
	}
	// Without the line's end it was cut short, which must not pass for fewer labels.
	if wanted.Labels, _, err = SplitLabels(string(newer)); err != nil || !bytes.HasSuffix(newer, []byte("\n")) {
		return inFlags, wanted, fmt.Errorf("%s is damaged", path)
	}
	return inFlags, wanted, nil
}
