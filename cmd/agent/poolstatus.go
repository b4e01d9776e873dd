package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/cmd/agent/internal/display"
)

// poolStatusResult is the JSON output of `agent pool status`. Only the end of a wait has a Result.
type poolStatusResult struct {
	Result   report.Result `json:"result,omitempty"`
	ExitCode fault.Code    `json:"exitCode"`
	Error    string        `json:"error,omitempty"`
	Remedy   string        `json:"remedy,omitempty"`
	pool.Status
}

// poolStatus holds the command's flags.
type poolStatus struct {
	pool.Question
	output      outputFlag
	watch, wait bool
	timeout     time.Duration
}

func poolStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [POOL]",
		Short: "Show each node's revision and state, or wait for a change to end",
		Long: `Show each node's revision and state, as its Node has them.

POOL is the config's rollout.pool, or for a node without one its label agentpool.

--wait exits with 0 once every node is Ready and has its config in effect, with 80
if the change is halted or has failed, and with 73 at the deadline. A pipeline
should give it --revision, since nodes take minutes to notice new user data.`,
		Example: `  agent pool status
  agent pool status pool1 --watch
  agent pool status pool1 --wait --revision 3f9c2a71be --timeout 2h`,
		Args: cobra.MaximumNArgs(1),
	}
	p, flags := &poolStatus{output: addOutputFlag(command)}, command.Flags()
	flags.StringVarP(&p.Selector, "selector", "l", "", "only the Nodes with these `LABELS`, as for kubectl")
	flags.StringVar(&p.Revision, "revision", "", "the `REVISION` that the nodes should have, from agent config user-data")
	flags.BoolVarP(&p.watch, "watch", "w", false, "go on to print each change")
	flags.BoolVar(&p.wait, "wait", false, "wait until the change has ended, and exit with its outcome")
	flags.DurationVar(&p.timeout, "timeout", time.Hour, "the deadline of --wait")
	command.PreRunE = func(*cobra.Command, []string) error { return usageError(command, p.check(command)) }
	asOperator(command, func(ctx context.Context, client *kubeapi.Client, args []string) error {
		p.Pool = append(args, "")[0]
		return p.run(ctx, client)
	})
	return command
}

func (p *poolStatus) check(command *cobra.Command) error {
	switch _, err := labels.Parse(p.Selector); {
	case err != nil:
		return errors.New("--selector: " + err.Error())
	case p.timeout <= 0:
		return errors.New("--timeout must be positive")
	case command.Flags().Changed("timeout") && !p.wait:
		return errors.New("--timeout needs --wait")
	case command.Flags().Changed("revision") && p.Revision == "":
		// An unset shell variable must not let a pipeline pass on the old revision.
		return errors.New("--revision is empty")
	}
	return nil
}

func (p *poolStatus) run(ctx context.Context, client *kubeapi.Client) error {
	status, err := p.Ask(ctx, client)
	if err != nil {
		return err
	}
	if len(status.Nodes) == 0 && (p.wait || p.Pool != "" || p.Selector != "") && !p.watch {
		return fault.New(fault.Usage, "no Node matches").Fix("`agent pool status` shows every node that has the agent")
	}
	if status.Warning != "" {
		log.Warn(status.Warning)
	}
	if p.watch || !p.wait {
		err = p.print(poolStatusResult{Status: status})
	}
	if err != nil || !p.watch && !p.wait {
		return err
	}
	status, err = p.follow(ctx, client, status)
	if !p.wait {
		return err
	}
	result := poolStatusResult{Result: report.ResultSucceeded, Status: status}
	if err = forOperator(err); err != nil {
		result.Result, result.ExitCode = report.ResultFailed, fault.CodeOf(err)
		result.Error, result.Remedy = err.Error(), fault.RemedyOf(err)
		defer display.Error(os.Stderr, err)
	}
	return exitWith(result.ExitCode, p.print(result))
}

func (p *poolStatus) print(result poolStatusResult) error {
	if p.output.isJSON() {
		return p.output.print(result, nil)
	}
	display.Pool(os.Stdout, result.Status)
	return nil
}

// follow returns the latest status, and under --wait the outcome.
func (p *poolStatus) follow(ctx context.Context, client *kubeapi.Client, status pool.Status) (pool.Status, error) {
	late := errors.New("late")
	if p.wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.timeout, late)
		defer cancel()
	}
	var (
		wait    = pool.Wait{Question: p.Question}
		shown   pool.Status
		outcome error
	)
	if p.watch {
		shown = status
	}
	each := func(now pool.Status) (over bool) {
		switch {
		case now.Equal(shown):
		case !p.watch:
			display.PoolNews(os.Stderr, shown, now, false)
		case p.output.isJSON():
			outcome = p.print(poolStatusResult{Status: now})
		default:
			display.PoolNews(os.Stdout, shown, now, true)
		}
		if shown, status = now, now; p.wait && outcome == nil {
			over, outcome = wait.Judge(now, time.Now())
		}
		return over || outcome != nil
	}
	if each(status) {
		return status, outcome
	}
	switch err := p.Watch(ctx, client, log, status, each); {
	case errors.Is(err, late):
		return status, fault.New(fault.Deadline, "after %s, %s", p.timeout, status.Outstanding()).
			Fix("the change goes on; wait again, or raise --timeout")
	case err != nil:
		return status, err
	}
	return status, outcome
}
