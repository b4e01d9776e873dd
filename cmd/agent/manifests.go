package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/steps"
	"azure-node-agent/steps/cloud"
)

func manifestsCommand() *cobra.Command {
	command := newConfigReader("manifests", "Print the objects that this config needs in the cluster",
		`  agent manifests --config node.yaml | kubectl apply -f -
  agent manifests --config node.yaml --tenant ID --object-id ID --authentication > authentication.yaml
  agent manifests --config node.yaml --secret | kubectl apply -f -
  agent manifests --config windows.yaml --os windows | kubectl apply -f -`)
	command.Long = `Print the objects that this config needs in the cluster: the grants to read the
Secret kube-system/azure-cloud-provider, cloud-node-manager for the nodes of --os,
the namespace and grant for the Leases of a rollout, and the grants for a join
by managed identity.`
	var wanted cloud.ManifestOptions
	command.Flags().BoolVar(&wanted.Secret, "secret", false, "also print that Secret, with the config's cloud credentials")
	command.Flags().StringVar(&wanted.NodeManagerImage, "node-manager-image", "",
		"cloud-node-manager's `IMAGE` (default: the release for kubelet's version)")
	command.Flags().StringSliceVar(&wanted.NodeManagerPullSecrets, "node-manager-pull-secret", nil,
		"the `NAME` of a Secret in kube-system with which to pull that image; repeatable")
	command.Flags().StringVar(&wanted.NodeManagerAuth, "node-manager-auth", "",
		"`HOW` it signs in on Windows: kubeconfig or service-account (default: "+
			"service-account with discovery, else kubeconfig)")
	admission := addAdmissionFlags(command.Flags())
	return command.withValid(func(ctx context.Context, options steps.Options) error {
		if admission.authentication {
			return admission.printAuthentication(ctx, options)
		}
		grants, err := steps.AdmissionManifests(options, admission.Admission)
		if err != nil {
			return err
		}
		documents, err := steps.Manifests(ctx, options, wanted)
		if err == nil && options.Config.Rollout != nil {
			documents += pool.Manifests
		}
		if documents += grants; err == nil && documents == "" {
			log.Warn("this config needs nothing in the cluster")
		}
		return printBytes([]byte(documents), err)
	})
}
