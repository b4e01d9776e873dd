package kubelet

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/step"
)

// kubeletFiles spares kubelet a restart that only its labels would cause: on a Node that exists it ignores them.
// The flag then stays as it is until kubelet restarts for another reason, and a file holds the config's labels.
func (s *Steps) kubeletFiles(ctx context.Context, program host.Program, configFile []byte) []resource.Resource {
	current := step.ServiceFiles(s.Host, program)
	const prefix = ownnode.LabelsFlag + "="
	flags, _ := s.Host.ServiceFlags(step.KubeletService)
	installed, wanted := flags[ownnode.LabelsFlag], ""
	var args []string
	for _, arg := range program.Args {
		if list, found := strings.CutPrefix(arg, prefix); found {
			wanted = list
		} else {
			args = append(args, arg)
		}
	}
	_, kubeletsOld, err := ownnode.SplitLabels(installed)
	_, kubeletsNew, _ := ownnode.SplitLabels(wanted)
	if installed == wanted || err != nil || !maps.Equal(kubeletsOld, kubeletsNew) {
		return current
	}
	if installed != "" {
		args = append(args, prefix+installed)
	}
	program.Args = slices.Sorted(slices.Values(args))
	differs := func(file host.ServiceFile) bool {
		content, _ := s.Host.Files.ReadFile(file.Path)
		return !bytes.Equal(content, file.Content)
	}
	files := append(s.Host.ServiceFiles(program), host.ServiceFile{Path: s.Paths.KubeletConfig, Content: configFile})
	if slices.ContainsFunc(files, differs) || !s.mayBeRegistered(ctx) {
		return current
	}
	labels := resource.File{Path: ownnode.LabelsPath(s.Host.Layout), Content: []byte(wanted + "\n"), Mode: 0o644}
	return append(step.ServiceFiles(s.Host, program), labels)
}

// mayBeRegistered gives a cluster that is not asked, or does not answer, the benefit of the doubt.
func (s *Steps) mayBeRegistered(ctx context.Context) bool {
	if s.Offline {
		return s.Host.Live()
	}
	node, err := ownnode.Get(ctx, s.Host)
	return node.Exists || err != nil && !errors.Is(err, ownnode.ErrNone)
}
