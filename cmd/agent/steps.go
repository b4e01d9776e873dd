package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps"
)

func stepsCommand() *cobra.Command {
	target := targetFlags{planning: true}
	sources := configFlags{optional: true}
	command := &cobra.Command{
		Use:   "steps",
		Short: "Show the graph of steps",
		Long:  "Show the graph of steps, with the config's hooks if there is a config.",
		Example: `  agent steps
  agent steps --output mermaid`,
	}
	target.register(command)
	sources.register(command)
	output := outputFlag(command, "mermaid")
	command.RunE = withConfig(&target, &sources, func(_ context.Context, options steps.Options) error {
		graph, err := agent.Order(steps.Graph(options))
		switch {
		case err != nil:
			return err
		case output.value == formatJSON:
			return printStepsJSON(os.Stdout, graph)
		case output.value == "mermaid":
			return printMermaid(os.Stdout, graph)
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		for _, step := range graph {
			_, _ = fmt.Fprintf(table, "%s\t%s\n", step.Name, step.Summary)
			if len(step.Needs) > 0 {
				_, _ = fmt.Fprintf(table, "\t  needs %s\n", strings.Join(step.Needs, ", "))
			}
		}
		return table.Flush()
	})
	return command
}

func printStepsJSON(out io.Writer, graph []resource.Step) error {
	type described struct {
		Name    string   `json:"name"`
		Summary string   `json:"summary"`
		Needs   []string `json:"needs"`
	}
	var all []described
	for _, step := range graph {
		all = append(all, described{step.Name, step.Summary, append([]string{}, step.Needs...)})
	}
	return printJSON(out, all)
}

func printMermaid(out io.Writer, graph []resource.Step) error {
	// Names are labels only, because a hook's may be one of Mermaid's keywords.
	ids := map[string]int{}
	lines := []string{"flowchart LR"}
	for i, step := range graph {
		ids[step.Name] = i
		lines = append(lines, fmt.Sprintf("  s%d[%q]", i, step.Name))
		for _, need := range step.Needs {
			lines = append(lines, fmt.Sprintf("  s%d --> s%d", ids[need], i))
		}
	}
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}

func completeSteps(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, step := range steps.Graph(steps.Options{Config: &config.NodeConfig{}}) {
		names = append(names, cobra.CompletionWithDesc(step.Name, step.Summary))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
