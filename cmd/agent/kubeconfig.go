package main

import (
	"context"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
)

// asOperator gives the command its body, and kubectl's way to find a cluster and a user.
func asOperator(command *cobra.Command, work func(ctx context.Context, client *kubeapi.Client, args []string) error) {
	files, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	files.MigrationRules = nil
	flags, usual := command.Flags(), clientcmd.RecommendedConfigOverrideFlags("")
	flags.StringVar(&files.ExplicitPath, "kubeconfig", "",
		"the kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	// A flag without a name is left out.
	usual.ContextOverrideFlags.Namespace, usual.Timeout = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	usual.AuthOverrideFlags.Username, usual.AuthOverrideFlags.Password = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	usual.ClusterOverrideFlags.DisableCompression = clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(overrides, flags, usual)

	command.RunE = func(command *cobra.Command, args []string) error {
		config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(files, overrides).ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return fault.New(fault.Usage, "no kubeconfig names a cluster").Fix("give --kubeconfig, or set KUBECONFIG")
		}
		var client *kubeapi.Client
		if err == nil {
			client, err = kubeapi.New(config)
		}
		if err != nil {
			return fault.New(fault.Usage, "cannot use the kubeconfig: %w", err)
		}
		defer client.Close()
		if client.UseProxy(http.ProxyFromEnvironment); config.Proxy != nil {
			client.UseProxy(config.Proxy)
		}
		return forOperator(work(command.Context(), client, args))
	}
}

// forOperator rewords the client's errors, which speak of a node.
func forOperator(err error) error {
	switch code := fault.CodeOf(err); code {
	case fault.APIServerAuth, fault.APIServerConnect, fault.APIServerDNS, fault.APIServerTLS:
		return fault.New(code, "%s", strings.ReplaceAll(err.Error(), "this node's", "your")).
			Fix("check the kubeconfig's context, and that kubectl can do the same with it")
	default:
		return err
	}
}
