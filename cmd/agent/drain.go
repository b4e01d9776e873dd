package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
)

// drainResult is the JSON output of `agent drain`.
type drainResult struct {
	Node     string        `json:"node"`
	Result   report.Result `json:"result"`
	ExitCode fault.Code    `json:"exitCode"`
	Error    string        `json:"error,omitempty"`
	Remedy   string        `json:"remedy,omitempty"`
	cluster.DrainProgress
}

// uncordonResult is the JSON output of `agent uncordon`.
type uncordonResult struct {
	Node string `json:"node"`
	// Cordoned is true if someone else's cordon remains.
	Cordoned bool `json:"cordoned"`
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drain",
		Short: "Cordon this node and evict its pods",
		Long: `Cordon this node and evict its pods, with kubelet's own credentials.

Pods of DaemonSets and static pods stay. Disruption budgets and grace periods are
never overridden: at the deadline the command names the pods that hold it up, and
exits with 79. The node stays cordoned until ` + "`agent uncordon`" + `, across reboots too.`,
		Example: "  agent drain\n  agent drain --timeout 2m --output json",
	}
	output := addOutputFlag(command)
	asKubelet(command, 15*time.Minute, func(ctx context.Context, self cluster.Self) error {
		result := drainResult{Node: self.Name, Result: report.ResultSucceeded}
		result.Gone, result.Remaining = []string{}, []cluster.HeldPod{}
		err := self.Drain(ctx, cluster.ForDrain, func(progress cluster.DrainProgress) {
			if result.DrainProgress = progress; len(progress.Remaining) > 0 {
				log.Info(progress)
			}
		})
		if err == nil {
			return output.print(result, fmt.Appendf(nil, "%s is cordoned and drained: %s\n", self.Name, result.DrainProgress))
		}
		display.Error(log.Out, err)
		result.Result, result.ExitCode = report.ResultFailed, fault.CodeOf(err)
		result.Error, result.Remedy = err.Error(), fault.RemedyOf(err)
		return exitWith(result.ExitCode, output.print(result, nil))
	})
	return command
}

func uncordonCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "uncordon",
		Short: "Lift the agent's own cordon from this node",
		Long: `Lift the agent's own cordon from this node, whatever it was for.

A cordon that someone else made stays; kubectl uncordon lifts that.`,
		Example: "  agent uncordon",
	}
	output := addOutputFlag(command)
	asKubelet(command, time.Minute, func(ctx context.Context, self cluster.Self) error {
		cordon, err := self.Uncordon(ctx)
		if err != nil {
			return err
		}
		line := self.Name + " is not cordoned\n"
		if cordon.Cordoned {
			line = fmt.Sprintf("%s stays cordoned, since someone else did that; `kubectl uncordon %[1]s` lifts it\n", self.Name)
		}
		return output.print(uncordonResult{Node: self.Name, Cordoned: cordon.Cordoned}, []byte(line))
	})
	return command
}

// asKubelet gives the command its body, which is about this machine's Node and so takes no --root.
func asKubelet(command *cobra.Command, timeout time.Duration, work func(context.Context, cluster.Self) error) {
	target := &targetFlags{command: command, os: &choice{value: string(host.Local().OS)}}
	command.Flags().DurationVar(&target.timeout, "timeout", timeout, "the overall deadline")
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		self, err := steps.Self(node.View(), log)
		if err != nil {
			return fault.New(fault.Drain, "%w", err).Fix("run this as root or an administrator, on a node that has joined")
		}
		defer self.Close()
		return work(ctx, self)
	})
}
