package main

import (
	"cmp"
	"fmt"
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
	platform := runtime.GOOS + "/" + runtime.GOARCH
	return versionInfo{cmp.Or(version, "devel"), cmp.Or(commit, "unknown"), runtime.Version(), platform}
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  agent version --output json"}
	output := addOutputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		info := buildVersion()
		const line = "azure-node-agent %s (commit %s, %s, %s)\n"
		return output.print(info, fmt.Appendf(nil, line, info.Version, info.Commit, info.Go, info.Platform))
	}
	return command
}
