package main

import (
	"context"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
)

type cseFlags struct{}

func (f *cseFlags) register(*pflag.FlagSet) {}

func (f *cseFlags) layers(context.Context, host.View, logrus.FieldLogger) ([]config.Source, error) {
	return nil, nil
}
