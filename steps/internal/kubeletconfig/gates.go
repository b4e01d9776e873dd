package kubeletconfig

import (
	_ "embed"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
)

//go:embed gates.txt
var gateTable string

// gate is the life of a feature gate.
type gate struct {
	span
	// lockedFrom is the first version that refuses any value but lockedTo, or zero.
	lockedFrom int
	lockedTo   bool
}

var knownGates = sync.OnceValue(func() map[string]gate {
	gates := map[string]gate{}
	for line := range strings.Lines(gateTable) {
		if columns := strings.Fields(line); len(columns) == 5 && columns[0] != "#" {
			minor := func(column int) int {
				number, _ := strconv.Atoi(columns[column]) // A dash is zero.
				return number
			}
			gates[columns[0]] = gate{
				span: span{since: minor(1), gone: minor(4)}, lockedFrom: minor(2), lockedTo: isTrue(columns[3]),
			}
		}
	}
	return gates
})

// contradicts reports whether the version is past the point where the gate could have this value.
func (g gate) contradicts(version Version, on bool) bool {
	return g.lockedFrom != 0 && version.AtLeast(g.lockedFrom) && on != g.lockedTo
}

// acceptsGate is true for a gate that the table does not have: kubelet is the judge of those.
func acceptsGate(version Version, name string, on bool) bool {
	known := knownGates()[name]
	return known.has(version) && !known.contradicts(version, on)
}

// parseGates reads the value of --feature-gates. It returns what it could read, even with an error.
func parseGates(value string) (map[string]bool, error) {
	gates := map[string]bool{}
	var err error
	for _, item := range splitList(value) {
		name, text, _ := strings.Cut(item, "=")
		on, parseErr := strconv.ParseBool(strings.TrimSpace(text))
		if parseErr != nil {
			err = fmt.Errorf("%q is not a feature gate setting: write Name=true or Name=false", item)
			continue
		}
		gates[strings.TrimSpace(name)] = on
	}
	return gates, err
}

func (d document) gates() map[string]bool {
	gates := map[string]bool{}
	for name, value := range d.section(fieldGates) {
		if on, ok := value.(bool); ok {
			gates[name] = on
		}
	}
	return gates
}

// effectiveGates merges gate by gate, as kubelet does.
func effectiveGates(flags flagSet, fields document) map[string]bool {
	gates := fields.gates()
	fromFlag, _ := parseGates(flags[flagFeatureGates])
	maps.Copy(gates, fromFlag)
	return gates
}
