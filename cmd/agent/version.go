package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
)

// Set by scripts/build.sh.
var version, commit string

type versionInfo struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionInfo {
	return versionInfo{cmp.Or(version, "devel"), cmp.Or(commit, "unknown"), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  agent version --output json"}
	output := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		info := buildVersion()
		if output.value == formatJSON {
			return printJSON(os.Stdout, info)
		}
		_, err := fmt.Printf("azure-node-agent %s (commit %s, %s, %s)\n", info.Version, info.Commit, info.Go, info.Platform)
		return err
	}
	return command
}
