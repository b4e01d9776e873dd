package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
)

func stepsCommand() *cobra.Command {
	command := newConfigReader("steps", "Show the graph of steps", "  agent steps\n  agent steps --output mermaid")
	command.Long = "Show the graph of steps, with the config's hooks if there is a config."
	// It takes no arguments.
	command.Use, command.Args, command.optional = "steps", nil, true
	output := addOutputFlag(command.Command, "mermaid")
	return command.withValid(func(_ context.Context, options steps.Options) error {
		graph, err := agent.Order(steps.Graph(options))
		switch {
		case err != nil:
			return err
		case output.isJSON():
			return printBytes(stepsAsJSON(graph))
		case output.value == "mermaid":
			return printBytes(stepsAsMermaid(graph), nil)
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
}

func stepsAsJSON(graph []resource.Step) ([]byte, error) {
	type described struct {
		Name    string   `json:"name"`
		Summary string   `json:"summary"`
		Needs   []string `json:"needs"`
	}
	var all []described
	for _, step := range graph {
		all = append(all, described{step.Name, step.Summary, append([]string{}, step.Needs...)})
	}
	return display.JSON(all)
}

func stepsAsMermaid(graph []resource.Step) []byte {
	// Names are labels only, because a hook's may be one of Mermaid's keywords.
	ids := map[string]int{}
	text := []byte("flowchart LR\n")
	for i, step := range graph {
		ids[step.Name] = i
		text = fmt.Appendf(text, "  s%d[%q]\n", i, step.Name)
		for _, need := range step.Needs {
			text = fmt.Appendf(text, "  s%d --> s%d\n", ids[need], i)
		}
	}
	return text
}

func completeSteps(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, step := range steps.Graph(steps.Options{Config: &config.NodeConfig{}}) {
		names = append(names, cobra.CompletionWithDesc(step.Name, step.Summary))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
