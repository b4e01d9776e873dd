package systemd

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"azure-node-agent/agent/host"
)

// The agent's drop-ins. The guard refuses a start on another VM, so it has nothing to refuse on the
// boot that wrote it. Nor has the firewall's anything to do then: the run that wrote it has set the rules.
const (
	programDropIn = "90-azure-node-agent.conf"
	guardDropIn   = "80-azure-node-agent-identity.conf"
)

// startsTheSame reports whether the definition in systemd's memory starts the very process that the
// files on the disk describe. That is so on a first boot of an image with kubeadm's unit, where a
// daemon-reload would take longer than all the rest of the run. Any doubt means no.
func startsTheSame(ctx context.Context, conn *dbus.Conn, u *unit) bool {
	if u.LoadState != "loaded" || !onlyOwnDropInsAreNew(conn, u) {
		return false
	}
	var (
		commands     []execCommand
		environments []environmentFile
	)
	if !u.store("ExecStart", &commands) || len(commands) != 1 ||
		!u.store("EnvironmentFiles", &environments) || len(environments) == 0 {
		return false
	}
	// The last file wins, as the drop-in's would.
	environment := environments[len(environments)-1].Path
	variables, _ := os.ReadFile(environment)
	dropIn, _ := os.ReadFile(filepath.Join(host.UnitDir, u.Name+".d", programDropIn))
	if !slices.Equal(setting(dropIn, "EnvironmentFile"), []string{environment}) ||
		!sameCommand(commands[0], setting(dropIn, "ExecStart"), variables) {
		return false
	}
	return u.err == nil && !slices.ContainsFunc(setting(dropIn, "Wants"), func(name string) bool {
		need, err := lookUp(ctx, conn, name)
		return err != nil || need.ActiveState != "active"
	})
}

// execCommand and environmentFile are systemd's D-Bus structures, field for field.
type execCommand struct {
	Path                                             string
	Argv                                             []string
	IgnoreFailure                                    bool
	Started, StartedMonotonic, Ended, EndedMonotonic uint64
	PID                                              uint32
	Code, Status                                     int32
}

type environmentFile struct {
	Path     string
	Optional bool
}

func (u *unit) store(name string, into any) bool {
	found, err := u.read(name, "Service")
	return err == nil && godbus.Store([]any{found.Value.Value()}, into) == nil
}

// onlyOwnDropInsAreNew requires that no other file of the unit has come, gone or changed since boot.
func onlyOwnDropInsAreNew(conn *dbus.Conn, u *unit) bool {
	booted, err := bootTime(conn)
	if err != nil {
		return false
	}
	fragment := property[string](u, "Unit", "FragmentPath")
	loaded := append(property[[]string](u, "Unit", "DropInPaths"), fragment)
	loadedFiles := make([]os.FileInfo, len(loaded))
	for i, path := range loaded {
		if loadedFiles[i], err = os.Stat(path); err != nil || !changedAt(loadedFiles[i]).Before(booted) {
			return false
		}
	}
	for _, dir := range append(host.UnitDirs(), "/run/systemd/system") {
		paths, _ := filepath.Glob(filepath.Join(dir, u.Name+".d", "[^.]*.conf"))
		forAll, _ := filepath.Glob(filepath.Join(dir, "service.d", "[^.]*.conf"))
		for _, path := range slices.Concat(paths, forAll, []string{filepath.Join(dir, u.Name)}) {
			info, err := os.Stat(path)
			isLoaded := func(other os.FileInfo) bool { return os.SameFile(info, other) }
			isOwn := filepath.Base(path) == programDropIn || filepath.Base(path) == guardDropIn ||
				path == host.FirewallDropIn
			if err == nil && !isOwn && !slices.ContainsFunc(loadedFiles, isLoaded) {
				return false
			}
		}
	}
	return true
}

// setting returns the words of every line that sets the key.
func setting(unitFile []byte, key string) (words []string) {
	for line := range strings.Lines(string(unitFile)) {
		if value, found := strings.CutPrefix(line, key+"="); found {
			words = append(words, strings.Fields(value)...)
		}
	}
	return words
}

// sameCommand compares two command lines that are each a program and then only $VARIABLES.
func sameCommand(loaded execCommand, wanted []string, variables []byte) bool {
	if loaded.IgnoreFailure || len(wanted) == 0 || len(loaded.Argv) == 0 ||
		loaded.Path != wanted[0] || loaded.Argv[0] != wanted[0] {
		return false
	}
	have, known := expand(loaded.Argv[1:], variables)
	want, alsoKnown := expand(wanted[1:], variables)
	return known && alsoKnown && slices.Equal(have, want)
}

// assignment matches what host.EnvironmentFile writes.
var assignment = regexp.MustCompile(`(?ms)^(\w+)="((?:[^"\\]|\\.)*)"$`)

// expand returns the values that are not empty, still quoted. It fails for a word that the file does not set.
func expand(words []string, variables []byte) (values []string, known bool) {
	set := map[string]string{}
	for _, match := range assignment.FindAllStringSubmatch(string(variables), -1) {
		set["$"+match[1]] = match[2]
	}
	for _, word := range words {
		value, isSet := set[word]
		if !isSet {
			return nil, false
		}
		if value != "" {
			values = append(values, value)
		}
	}
	return values, true
}
