package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/store"
)

// setupDeadline keeps a first-boot script that hangs, or that waits for the node, from holding it up for good.
var setupDeadline = time.Now().Add(15 * time.Minute)

// loadUserData is for a node that has no config. It takes the VM's user data, if that sets daemon.provisionAtBoot.
func (d *daemon) loadUserData(
	ctx context.Context, node host.View, latest store.Source, inputs []string,
) (agent.Graph, error) {
	idle := agent.Graph{Inputs: inputs}
	// A folder is not the VM that it happens to be on.
	if !node.Live() && latest.Request.IMDSFile == "" {
		return idle, errNoConfig
	}
	if setup := unfinishedSetup(node); setup.awaited != "" && time.Now().Before(setupDeadline) {
		idle.Inputs = append(idle.Inputs, node.Files.Locate(setup.file))
		time.AfterFunc(time.Until(cmp.Or(setup.until, setupDeadline)), d.inputs.signal)
		return idle, fmt.Errorf("%w; user data is read once %s", errNoConfig, setup.awaited)
	} else if setup.awaited != "" {
		d.Engine.Log.Warnf("no longer waiting until %s", setup.awaited)
	}
	// A config that arrives while IMDS does not answer ends that wait.
	d.inputs.watch(inputs)
	latest.Request.OfferUserData = true
	switch graph, err := d.Engine.Load(ctx, node, latest); {
	case errors.Is(err, load.ErrNoConfig):
		return idle, errNoConfig
	case errors.Is(err, load.ErrNotOffered), fault.CodeOf(err) == fault.IMDS:
		return idle, fmt.Errorf("%w; %w", errNoConfig, err)
	default:
		return graph, err
	}
}
