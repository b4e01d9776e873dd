// Package decode turns sources into a config.
package decode

import "azure-node-agent/agent/config"

// Source is one input.
type Source = config.Source

// The ways in.
var (
	Load        = config.Load
	Layer       = config.Layer
	ReadSource  = config.ReadSource
	ReadSources = config.ReadSources
)
