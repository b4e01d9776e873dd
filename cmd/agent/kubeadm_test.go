package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Such a line would read this machine's files.
var namesConfig = regexp.MustCompile(`--config|(^|[^-\w])-\w*c`)

func FuzzKubeadmLine(f *testing.F) {
	for _, line := range []string{
		"join h:1 --token a.b -v5", "--v 2 join --control_plane", "join --dry-run=false -- -h:1", "join phase preflight",
		"init --pod-network-cidr 10.0.0.0/8", "join --control-plane --control-plane=false",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if namesConfig.MatchString(text) {
			return
		}
		args := strings.Fields(text)
		line, err := parseKubeadmLine(args)
		if !slices.Equal(line.asTyped, args) {
			t.Errorf("kubeadm would get %q", line.asTyped)
		}
		if err != nil || !line.is("join") {
			return
		}
		own, _ := line.translate()
		if own == nil {
			return
		}
		// The agent's own parser must find the same endpoint, and no control plane.
		flags := joinCommand().Flags()
		addLooseFlags(flags, "log-level")
		if err := flags.Parse(own[1:]); err != nil {
			return
		}
		if controlPlane, _ := flags.GetBool(flagControlPlane); controlPlane || !slices.Equal(flags.Args(), line.words[1:]) {
			t.Errorf("the agent takes it as %q", own)
		}
	})
}
