package agent

import (
	"cmp"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"
)

// Origin is where a run's config came from. The daemon follows the latest run's, and so never
// undoes it.
type Origin struct {
	// Configs are the --config sources, as absolute paths. None means the default ones.
	Configs  []string `json:"configs,omitempty"`
	IMDSFile string   `json:"imdsFile,omitempty"`
	// OneOff names what cannot be read again, such as a flag. The daemon then only watches for drift.
	OneOff string `json:"oneOff,omitempty"`
	// ByDaemon is set if the daemon chose the sources itself.
	ByDaemon bool `json:"byDaemon,omitempty"`
	// Environment holds a digest of each variable that an `agent run` read through {env}.
	Environment map[string]string `json:"environment,omitempty"`
	// Inputs are the files and folders that were read.
	Inputs []string `json:"inputs,omitempty"`

	RepairDrift bool          `json:"repairDrift,omitempty"`
	Resync      time.Duration `json:"resyncNanoseconds,omitempty"`
	MetricsFile string        `json:"metricsFile,omitempty"`
}

// Equal reports whether the two are the same in every field.
func (o Origin) Equal(other Origin) bool { return reflect.DeepEqual(o, other) }

// NoteVariable records that the config reads the environment variable.
func (o *Origin) NoteVariable(name string) {
	if o.Environment == nil {
		o.Environment = map[string]string{}
	}
	o.Environment[name] = digest([]byte(os.Getenv(name)))
}

// Unrepeatable names what keeps this process from reading the same config, if anything does.
func (o Origin) Unrepeatable() string {
	for _, name := range slices.Sorted(maps.Keys(o.Environment)) {
		if o.Environment[name] != digest([]byte(os.Getenv(name))) {
			return cmp.Or(o.OneOff, "its own $"+name)
		}
	}
	return o.OneOff
}

// MetricsPath is where the daemon's metrics go. The default is where Debian's node-exporter looks.
func (o Origin) MetricsPath() string {
	return cmp.Or(o.MetricsFile, "/var/lib/prometheus/node-exporter/azure-node-agent.prom")
}
