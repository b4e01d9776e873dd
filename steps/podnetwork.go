package steps

import (
	"bytes"
	"context"
	"path"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
)

func podNetworkStep() step {
	return step{
		name:    "pod-network",
		summary: "Wait for Cilium, Antrea or Flannel to configure this node",
		needs:   []string{stepKubelet},
		plan:    onLinux(planPodNetwork),
	}
}

func planPodNetwork(_ context.Context, in *inputs) (resource.Plan, error) {
	network := in.Config.Network
	var plan resource.Plan
	for _, plugin := range []config.NetworkPlugin{config.PluginCilium, config.PluginAntrea, config.PluginFlannel} {
		if name := string(plugin); network.Plugin == plugin || string(network.Policy) == name {
			plan.Add(resource.Check{Name: name + " writes its CNI config", Run: func(ctx context.Context) error { return in.awaitCNI(ctx, name) }})
		}
	}
	if len(plan.Resources) == 0 {
		return resource.Skip("the pod network is not Cilium, Antrea or Flannel"), nil
	}
	return plan, nil
}

// awaitCNI looks at content: the file's name differs by release, and a chained plugin has none of its own.
func (in *inputs) awaitCNI(ctx context.Context, plugin string) error {
	began := time.Now()
	err := in.pollUntil(ctx, plugin+"'s CNI config", in.Config.Network.WaitTimeout.Or(10*time.Minute), func() bool {
		names, _ := in.Host.Files.ReadDir(cniConfigDir)
		return slices.ContainsFunc(names, func(name string) bool {
			content, _ := in.Host.Files.ReadFile(cniConfigDir + "/" + name)
			return slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)) && bytes.Contains(content, []byte(plugin))
		})
	})
	if err != nil {
		return fault.New(fault.FileWait, "%s has written no config to %s after %s", plugin, cniConfigDir, time.Since(began).Round(time.Second)).
			Fix("check that its DaemonSet's pod runs on this node, or raise network.waitTimeout")
	}
	return nil
}
