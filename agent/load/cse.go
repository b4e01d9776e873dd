package load

import (
	"context"
	"os"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/cse"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
)

// briefWait is for files that nothing may be writing.
const briefWait = 10 * time.Second

// CSE asks for aks-engine's variables, and the files that its cloud-init writes.
type CSE struct {
	// EnvFile is a file or "-" that holds the variables. Empty means the environment.
	EnvFile string `json:"-"`
	Wait    Wait   `json:"-"`
}

// Wait is how long to wait for cloud-init's files.
type Wait int

// The waits.
const (
	// WaitToDeadline waits as long as the context allows.
	WaitToDeadline Wait = iota
	// WaitBriefly is for a rehearsal.
	WaitBriefly
	// WaitNever leaves out what is unfinished, for a command that only shows the config.
	WaitNever
)

func (r *reading) cseLayers(ctx context.Context) ([]decode.Source, error) {
	switch {
	case r.given.CSE == nil:
		return nil, nil
	case r.given.Kept.CSE != nil:
		return sourcesOf(r.given.Kept.CSE), nil
	case r.given.Kept.Repeat:
		return nil, fault.New(fault.Usage, "the latest run got no config from aks-engine's inputs").
			Fix("run `agent run --from-cse` again")
	}
	vars, err := r.given.CSE.variables()
	if err != nil {
		return nil, err
	}
	switch r.given.CSE.Wait {
	case WaitNever:
		return cse.Peek(vars, r.Host)
	case WaitBriefly:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, briefWait)
		defer cancel()
	}
	return cse.Await(ctx, vars, r.Host, r.Log)
}

func (c CSE) variables() (cse.Variables, error) {
	vars := cse.FromEnviron(os.Environ())
	if c.EnvFile == "" {
		return vars, nil
	}
	name, input := "standard input", os.Stdin
	if c.EnvFile != "-" {
		file, err := os.Open(c.EnvFile)
		if err != nil {
			return vars, fault.New(fault.Usage, "--cse-env: %w", err)
		}
		defer file.Close()
		name, input = c.EnvFile, file
	}
	source, err := decode.ReadSource(name, input)
	if err != nil {
		return vars, err
	}
	return vars.WithSaved(name, source.Data)
}

// keepCSE keeps the converted layers, because the run overwrites some of the files that they came
// from. Layers with errors are not kept: their copy would lack the bad settings and so be valid.
func (r *reading) keepCSE(layers []decode.Source) error {
	inLayers := func(finding config.Finding) bool {
		return slices.ContainsFunc(layers, func(layer decode.Source) bool { return layer.Name == finding.File })
	}
	if len(layers) == 0 || r.given.Kept.Repeat || slices.ContainsFunc(r.Findings.Errors(), inLayers) {
		return nil
	}
	cfg, _ := decode.Load(layers...)
	r.keepVariables(cfg)
	data, err := cfg.Snapshot(nil)
	r.Request.Kept.CSE = []layer{{Name: layers[0].Name, Data: data}}
	return err
}
