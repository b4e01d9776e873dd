package runtime

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) PodNetwork() step.Step {
	return step.Step{
		Name:    "pod-network",
		Summary: "Wait for Cilium, Antrea or Flannel to configure this node",
		Needs:   []string{step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planPodNetwork,
	}
}

func (s *Steps) planPodNetwork(_ context.Context) (resource.Plan, error) {
	network := s.Config.Network
	var plan resource.Plan
	for _, plugin := range []config.NetworkPlugin{config.PluginCilium, config.PluginAntrea, config.PluginFlannel} {
		if name := string(plugin); network.Plugin == plugin || string(network.Policy) == name {
			wait := func(ctx context.Context) error { return s.awaitCNI(ctx, name) }
			plan.Add(resource.Check{Name: name + " writes its CNI config", Run: wait})
		}
	}
	if len(plan.Resources) == 0 {
		return resource.Skip("the pod network is not Cilium, Antrea or Flannel"), nil
	}
	return plan, nil
}

// awaitCNI looks at content: the file's name differs by release, and a chained plugin has none of its own.
func (s *Steps) awaitCNI(ctx context.Context, plugin string) error {
	began, timeout := time.Now(), s.Config.Network.WaitTimeout.Or(10*time.Minute)
	err := step.KeepTrying(ctx, s.Log, plugin+"'s CNI config", timeout, func(context.Context) error {
		names, _ := s.Host.Files.ReadDir(step.CNIConfigDir)
		for _, name := range names {
			content, _ := s.Host.Files.ReadFile(step.CNIConfigDir + "/" + name)
			isConfig := slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name))
			if isConfig && bytes.Contains(content, []byte(plugin)) {
				return nil
			}
		}
		return fmt.Errorf("%s has not written its CNI config yet", plugin)
	})
	if err != nil {
		return fault.New(fault.FileWait, "%s has written no config to %s after %s",
			plugin, step.CNIConfigDir, time.Since(began).Round(time.Second)).
			Fix("check that its DaemonSet's pod runs on this node, or raise network.waitTimeout")
	}
	return nil
}
