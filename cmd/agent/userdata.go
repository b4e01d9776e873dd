package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/steps"
)

// userDataResult holds only text, as Terraform's external data source requires.
type userDataResult struct {
	Revision string `json:"revision"`
	UserData string `json:"userData"`
}

func userDataCommand() *cobra.Command {
	command := newConfigReader("user-data", "Print the config as a scale set's user data",
		`  agent config user-data --config base.yaml --config pool.yaml > user-data.yaml
  agent config user-data --config pool.yaml --base64 --output json`)
	command.Long = `Print the config as a scale set's user data.

The layers are merged, and the files that they name are put inline. A secret is
refused, since any process on a VM can read user data. daemon.provisionAtBoot is
set, so a VM that has the package needs nothing else to become a node.
The revision that those nodes will report goes to standard error.`
	// The document is for a VM, wherever it is made.
	command.target.os.value = string(host.Linux)
	output := addOutputFlag(command.Command)
	asBase64 := command.Flags().Bool("base64", false, "encode it for Terraform or Azure's API, compressed if need be")
	return command.withValid(func(_ context.Context, options steps.Options) error {
		packed, findings := load.Pack(options.Config, options.Host.Layout)
		logWarnings(findings)
		if err := findings.Err(); err != nil {
			return err
		}
		form := packed.Text
		if *asBase64 {
			form = packed.Base64
		}
		text, err := form()
		if err != nil {
			return err
		}
		log.Infof("nodes will report revision %s", packed.Revision)
		return output.print(userDataResult{packed.Revision, text}, []byte(text))
	})
}
