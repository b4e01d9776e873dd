package main

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/store"
)

func isCalledKubeadm(program string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "kubeadm"
}

// asKubeadm returns the agent's own arguments for a command line of kubeadm's. Any that has none goes to the real
// kubeadm, and the error is then how that ended.
func asKubeadm(args []string) ([]string, error) {
	line, err := parseKubeadmLine(args)
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && line.is("join") {
		log.Warnf("the agent knows no flag %s, so kubeadm itself does this join", unknown.GetSpecifiedName())
	}
	if err != nil {
		return nil, runRealKubeadm(args)
	}
	own, err := line.translate()
	if own == nil && err == nil {
		err = runRealKubeadm(line.asTyped)
	}
	return own, err
}

// kubeadmLine is a command line with the flags of join, upgrade node or reset.
type kubeadmLine struct {
	asTyped, words []string
	// flags are names and values, in order.
	flags [][2]string
	set   *pflag.FlagSet
}

func parseKubeadmLine(args []string) (kubeadmLine, error) {
	line := kubeadmLine{asTyped: slices.Clone(args), set: pflag.NewFlagSet("kubeadm", pflag.ContinueOnError)}
	line.set.SetOutput(io.Discard)
	line.set.SetNormalizeFunc(withDashes)
	line.set.AddFlagSet(joinCommand().Flags())
	line.set.BoolP("force", "f", false, "")
	addLooseFlags(line.set, "log-level cert-dir certificate-renewal? cleanup-tmp-dir? etcd-upgrade? kubeconfig")
	err := line.set.ParseAll(args, func(flag *pflag.Flag, value string) (err error) {
		if flag.Name == "config" {
			value, err = line.rereadable(value)
		}
		line.flags = append(line.flags, [2]string{flag.Name, value})
		return err
	})
	line.words = line.set.Args()
	return line, err
}

// rereadable swaps a pipe for a copy, because what it holds decides which program reads it.
func (l *kubeadmLine) rereadable(path string) (string, error) {
	copied, err := copyOfPipe(path)
	for i, arg := range l.asTyped {
		if err == nil && (arg == path || arg == "--config="+path) {
			l.asTyped[i] = strings.TrimSuffix(arg, path) + copied
		}
	}
	return copied, err
}

func (l kubeadmLine) is(words ...string) bool {
	return len(l.words) >= len(words) && slices.Equal(l.words[:len(words)], words)
}

func (l kubeadmLine) value(name string) (last string) {
	for _, flag := range l.flags {
		if flag[0] == name {
			last = flag[1]
		}
	}
	return last
}

func (l kubeadmLine) isOn(name string) bool {
	on, _ := strconv.ParseBool(l.value(name))
	return on
}

// translate returns nil for a line that is the real kubeadm's.
func (l kubeadmLine) translate() ([]string, error) {
	switch command := strings.Join(l.words, " "); {
	case cmp.Or(l.value(flagRootfs), "/") != "/":
	case l.is("join") && !l.is("join", "phase"):
		intent, _ := intentOf(l.value("config"), kubeadm.JoinKind)
		if !intent.ControlPlane && !l.isOn(flagControlPlane) {
			return slices.Concat(l.flagsFor(joinCommand()), []string{"--"}, l.words[1:]), nil
		}
	case command == "upgrade node" || command == "upgrade node phase "+kubeadm.UpgradePhase:
		return l.onManagedNode(runCommand(), kubeadm.UpgradeKind, kubeadm.UpgradePhase)
	case command == "reset" || command == "reset phase "+kubeadm.ResetPhase:
		return l.onManagedNode(resetCommand(), kubeadm.ResetKind, kubeadm.ResetPhase)
	}
	return nil, nil
}

// flagsFor returns the command's name and the flags that it has, but for those named. It mentions the others.
func (l kubeadmLine) flagsFor(command *cobra.Command, but ...string) []string {
	args := []string{command.Name()}
	for _, flag := range l.flags {
		switch name := flag[0]; {
		case slices.Contains(but, name):
		case name == "log-level" || command.Flags().Lookup(name) != nil:
			args = append(args, "--"+name+"="+flag[1])
		default:
			log.Warnf("--%s is not used: `agent %s` has no such setting", name, command.Name())
		}
	}
	return args
}

// onManagedNode has a run repeat the latest one for upgrade node, and a reset stand in for kubeadm's.
func (l kubeadmLine) onManagedNode(command *cobra.Command, kind, phase string) (_ []string, err error) {
	if !l.isAboutManagedNode() {
		return nil, nil
	}
	var intent kubeadm.Intent
	if path := l.value("config"); path != "" {
		if intent, err = intentOf(path, kind); err != nil {
			return nil, fault.Default(fault.Usage, err)
		}
	}
	if phases := l.value(flagSkipPhases); phases != "" {
		intent.SkipPhases = strings.Split(phases, ",")
	}
	args := l.flagsFor(command, "config", "force", flagSkipPhases)
	add := func(wanted bool, arg string) {
		if wanted {
			args = append(args, arg)
		}
	}
	add(isRehearsal(intent, phase), "--dry-run")
	add(kind == kubeadm.ResetKind && (intent.Force || l.isOn("force")), "--yes")
	add(kind == kubeadm.UpgradeKind, "--"+flagAgain)
	add(intent.PatchDirectory != "" && l.value(load.FlagPatches) == "", "--"+load.FlagPatches+"="+intent.PatchDirectory)
	return args, nil
}

// isAboutManagedNode counts a record that cannot be read: kubeadm must not change files that may be the agent's.
func (l kubeadmLine) isAboutManagedNode() bool {
	layout := host.LayoutOf(host.OS(cmp.Or(l.value("os"), string(host.Local().OS))))
	disk := host.Disk{Layout: layout}
	if root := l.value("root"); root != "" {
		disk.Root, _ = filepath.Abs(root)
	}
	record, err := store.Read(host.Host{Layout: layout, Files: disk})
	return err != nil || len(record.Managed()) > 0
}
