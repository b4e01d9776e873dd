package main

import (
	"cmp"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/plaintext"
)

func joinCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "join [api-server-endpoint]",
		Short: "Join a cluster as a worker, in place of kubeadm join",
		Long: `Join a cluster as a worker, in place of kubeadm join.

It takes kubeadm's arguments and its JoinConfiguration, and has its defaults: no
cloud provider and no azure.json. They lie over the agent's own config files.
A flag or field that means nothing to the agent gets a warning.`,
		Example: `  agent join 10.0.0.4:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH
  agent join --config kubeadm-join-config.yaml`,
		Args: cobra.ArbitraryArgs,
	}
	sources := addSourceFlags(command)
	command.Flags().Lookup("config").Usage =
		"a JoinConfiguration or another `SOURCE`: file, directory, - or imds: (user data); repeatable, later wins"
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range sources.Configs {
			// The run reports a file that cannot be read.
			if intent, _ := intentOf(name, kubeadm.JoinKind); isRehearsal(intent, kubeadm.JoinPhase) {
				return command.Flags().Set("dry-run", "true")
			}
		}
		return nil
	}
	return provisioning(command, func() (load.Request, error) {
		request := *sources
		dir, _ := os.Getwd()
		request.Kubeadm = &load.Kubeadm{Dir: cmp.Or(dir, "/")}
		return request, nil
	})
}

// intentOf leaves a pipe unread, as it can be read only once.
func intentOf(path, kind string) (kubeadm.Intent, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return kubeadm.Intent{}, err
	}
	content, err := plaintext.ReadFile(path)
	if err != nil {
		return kubeadm.Intent{}, err
	}
	return kubeadm.IntentOf(content, path, kind)
}

// isRehearsal reports whether kubeadm would change nothing, in a command that does all its work in that phase.
func isRehearsal(intent kubeadm.Intent, phase string) bool {
	return intent.DryRun || slices.Contains(intent.SkipPhases, phase)
}
