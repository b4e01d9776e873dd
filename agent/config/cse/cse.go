// Package cse turns what aks-engine gives its custom script extension into config layers: the
// script's variables, and the files that its cloud-init writes. It changes nothing on the node.
package cse

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// Await returns the layers once cloud-init has finished the node's files. Bad variables fail
// before the wait. At the deadline of ctx, the error names each unfinished file.
func Await(ctx context.Context, vars Variables, node host.View, log logrus.FieldLogger) ([]decode.Source, error) {
	c, err := convert(vars, node)
	if err != nil {
		return nil, err
	}
	seen, err := await(ctx, log, c.look)
	if err != nil {
		return nil, err
	}
	if !c.config.Credentials.ClientKey.IsSet() {
		// Binding the empty value makes it an error at load time, unless a later layer gives a key.
		c.referenced[clientKey] = ""
	}
	return c.layers(seen), nil
}

// Peek returns the layers for showing them, on a machine that may have none of the node's files.
// Each unfinished file is left out with a warning.
func Peek(vars Variables, node host.View) ([]decode.Source, error) {
	c, err := convert(vars, node)
	if err != nil {
		return nil, err
	}
	seen := c.look()
	layers := c.layers(seen)
	for _, file := range seen.pending {
		last := &layers[len(layers)-1]
		last.Incomplete = true
		last.Notes = append(last.Notes, warning(file.path,
			file.state+", so it is left out; run this on the node, or name a copy of its files with --root")...)
	}
	return layers, nil
}

// conversion is the config that the variables alone give.
type conversion struct {
	*reader
	node   host.View
	config *config.NodeConfig
}

func convert(vars Variables, node host.View) (conversion, error) {
	c := conversion{reader: newReader(vars), node: node}
	if node.OS != host.Linux {
		return c, fault.New(fault.Usage, "aks-engine's variables describe Linux nodes only").
			Fix("give a Windows node a NodeConfig with --config")
	}
	if !slices.ContainsFunc([]string{clientKey, "TENANT_ID", "SUBSCRIPTION_ID", "KUBERNETES_VERSION"}, c.has) {
		return c, fault.New(fault.Usage,
			"aks-engine's variables are not set: there is no %s, TENANT_ID, SUBSCRIPTION_ID or KUBERNETES_VERSION", clientKey).
			Fix("run the agent where the extension ran provision.sh, " +
				"or name the saved command line with --cse-env; sudo drops variables")
	}
	c.config = c.nodeConfig()
	return c, c.findings.Err()
}

func (c conversion) look() *files { return lookAt(c.node, c.config.ControlPlane) }

func (c conversion) layers(seen *files) []decode.Source {
	if !c.config.Credentials.ClientKey.IsSet() {
		// A node that has been provisioned has the key, and its operator may no longer have the variable.
		c.config.Credentials.ClientKey = config.Value{Env: clientKey}
		if c.node.Exists(c.node.Paths.ClientKey) {
			c.config.Credentials.ClientKey = config.Value{File: c.node.Paths.ClientKey}
		}
	}
	fromFiles, findings := c.describe(seen)
	variables, files := decode.Layer(c.source, c.config), decode.Layer(defaultsPath, fromFiles)
	variables.Variables, files.Notes = c.referenced, findings
	return []decode.Source{variables, files}
}
