package main

import (
	"slices"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/load"
)

// showingCommands only look, and often run on a machine that is not the node or is broken.
var showingCommands = []string{"view", "validate", "cloud-init", "steps", "manifests", "doctor", "bundle"}

// cseFlags turn on drop-in mode, in which aks-engine's inputs are the first config layers.
type cseFlags struct {
	enabled bool
	envFile string
	flags   *pflag.FlagSet
}

func (f *cseFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.BoolVar(&f.enabled, "from-cse", false,
		"take aks-engine's variables, and the files that its cloud-init writes, as the first layer")
	flags.StringVar(&f.envFile, "cse-env", "",
		"read those variables from `FILE` or -: NAME=value pairs or the extension's command, never run; implies --from-cse")
}

// request is nil for a command that does not have the flags, or was not given them.
func (f *cseFlags) request() (*load.CSE, error) {
	if f.flags != nil && f.flags.Changed("cse-env") && f.envFile == "" {
		return nil, fault.New(fault.Usage, "--cse-env is empty").
			Fix("name a file, or use --from-cse alone to read the environment")
	}
	if !f.enabled && f.envFile == "" {
		return nil, nil
	}
	request := &load.CSE{EnvFile: f.envFile}
	switch dryRun, _ := f.flags.GetBool("dry-run"); {
	case f.flags.Changed("timeout"):
	case slices.Contains(showingCommands, f.flags.Name()):
		request.Wait = load.WaitNever
	case dryRun || f.flags.Changed("root"):
		request.Wait = load.WaitBriefly
	}
	return request, nil
}
