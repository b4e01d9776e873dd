package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/cluster/pool"
)

// poolResult is the JSON output of `agent pool pause` and `resume`.
type poolResult struct {
	Pool   string `json:"pool"`
	Paused bool   `json:"paused"`
	// Lifted has the halts that were lifted.
	Lifted []pool.Halt `json:"lifted"`
}

func poolCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pool",
		Short: "Follow and steer a change of a whole pool, from a workstation",
		Example: `  agent pool status
  agent pool pause pool1`,
	}
	command.AddCommand(poolStatusCommand(), poolPauseCommand(), poolResumeCommand())
	return command
}

func poolPauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause [POOL]",
		Short: "Keep a pool's nodes from starting a change",
		Long: `Keep a pool's nodes from starting a change, until ` + "`agent pool resume`" + `.

A node that has begun its change finishes it. First boots, rotations and repairs
go on. POOL is the config's rollout.pool, and may be left out if there is only one.`,
		Example: "  agent pool pause pool1",
	}
	steerPool(command, func(ctx context.Context, client *kubeapi.Client, name string) (poolResult, string, error) {
		return poolResult{name, true, []pool.Halt{}}, "pool " + name + " is paused\n", pool.Pause(ctx, client, name)
	})
	return command
}

func poolResumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "resume [POOL]",
		Short: "Lift a pool's pause, or else its halts",
		Long: `Lift a pool's pause. If it is not paused, lift its halts.

A revision that was halted is then tried again, also where it was rolled back.
A corrected revision starts by itself, and needs no resume.`,
		Example: "  agent pool resume pool1",
	}
	steerPool(command, func(ctx context.Context, client *kubeapi.Client, name string) (poolResult, string, error) {
		before, err := pool.Resume(ctx, client, name)
		result, text := poolResult{name, false, []pool.Halt{}}, "pool "+name+" is neither paused nor halted\n"
		switch {
		case before.Paused:
			text = "pool " + name + " is resumed\n"
			for _, halt := range before.Halts {
				text += fmt.Sprintf("a second resume lifts this: %s\n", halt)
			}
		case len(before.Halts) > 0:
			result.Lifted, text = before.Halts, ""
			for _, halt := range before.Halts {
				text += fmt.Sprintf("lifted: %s\n", halt)
			}
		}
		return result, text, err
	})
	return command
}

func steerPool(
	command *cobra.Command, steer func(context.Context, *kubeapi.Client, string) (_ poolResult, text string, _ error),
) {
	command.Args = cobra.MaximumNArgs(1)
	output := addOutputFlag(command)
	asOperator(command, func(ctx context.Context, client *kubeapi.Client, args []string) error {
		name, isPaced, err := pool.Find(ctx, client, append(args, "")[0])
		if err != nil {
			return err
		}
		result, text, err := steer(ctx, client, name)
		if err != nil {
			return err
		}
		if result.Paused && !isPaced {
			log.Warnf("no node of pool %s has a rollout yet; the pause holds only a config with rollout.pool: %[1]s", name)
		}
		return output.print(result, []byte(text))
	})
}
