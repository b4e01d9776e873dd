package main

import (
	"github.com/spf13/pflag"

	"azure-node-agent/agent/config"
)

type joinFlags struct{}

func (f *joinFlags) register(*pflag.FlagSet) {}

func (f *joinFlags) layers([]string, *config.NodeConfig) ([]config.Source, error) { return nil, nil }
