package main

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"azure-node-agent/agent/config/cse"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// rehearsalWait is how long a dry run, or a run under --root, waits for files that nothing may be writing.
const rehearsalWait = 10 * time.Second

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
	flags.BoolVar(&f.enabled, "from-cse", false, "take aks-engine's variables, and the files that its cloud-init writes, as the first layer")
	flags.StringVar(&f.envFile, "cse-env", "",
		"read those variables from `FILE` or -: NAME=value pairs or the extension's command, never run; implies --from-cse")
}

func (f *cseFlags) layers(ctx context.Context, node host.View, log logrus.FieldLogger) ([]decode.Source, error) {
	if !f.enabled && !f.flags.Changed("cse-env") {
		return nil, nil
	}
	vars, err := f.variables()
	if err != nil {
		return nil, err
	}
	switch dryRun, _ := f.flags.GetBool("dry-run"); {
	case f.flags.Changed("timeout"):
	case slices.Contains(showingCommands, f.flags.Name()):
		return cse.Peek(vars, node)
	case dryRun || !node.Live():
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rehearsalWait)
		defer cancel()
	}
	return cse.Await(ctx, vars, node, log)
}

func (f *cseFlags) variables() (cse.Variables, error) {
	vars := cse.FromEnviron(os.Environ())
	switch {
	case !f.flags.Changed("cse-env"):
		return vars, nil
	case f.envFile == "":
		return vars, fault.New(fault.Usage, "--cse-env is empty").Fix("name a file, or use --from-cse alone to read the environment")
	}
	name, input := "standard input", os.Stdin
	if f.envFile != "-" {
		file, err := os.Open(f.envFile)
		if err != nil {
			return vars, fault.New(fault.Usage, "--cse-env: %w", err)
		}
		defer file.Close()
		name, input = f.envFile, file
	}
	source, err := decode.ReadSource(name, input)
	if err != nil {
		return vars, err
	}
	return vars.WithSaved(name, source.Data)
}
