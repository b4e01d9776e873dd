package load

import (
	"context"
	"os"
	"time"

	"azure-node-agent/agent/config/cse"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
)

// briefWait is for files that nothing may be writing.
const briefWait = 10 * time.Second

// CSE asks for aks-engine's variables, and the files that its cloud-init writes.
type CSE struct {
	// EnvFile is a file or "-" that holds the variables. Empty means the environment.
	EnvFile string
	Wait    Wait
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

// cseLayers keeps what it converts, because the run overwrites some of the files that it came from.
func (r *reading) cseLayers(ctx context.Context) (layers []decode.Source, err error) {
	if r.known[cseKey].Once {
		layers, err = r.recallLayers(cseKey)
	} else if r.given.CSE != nil {
		layers, err = r.convertCSE(ctx)
		r.keepLayers(cseKey, saved{Once: true}, layers)
	}
	if layers != nil {
		// A later layer that hides one of the variables may be removed again.
		cfg, _ := decode.Load(layers...)
		r.keepVariables(cfg)
	}
	return layers, err
}

func (r *reading) convertCSE(ctx context.Context) ([]decode.Source, error) {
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
