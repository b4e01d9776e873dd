package kubeletconfig

import (
	_ "embed"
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
			// A dash is zero.
			since, _ := strconv.Atoi(columns[1])
			lockedFrom, _ := strconv.Atoi(columns[2])
			gone, _ := strconv.Atoi(columns[4])
			gates[columns[0]] = gate{span{since, gone}, lockedFrom, isTrue(columns[3])}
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
