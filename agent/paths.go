package agent

import (
	"cmp"
	"maps"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// paths knows, for one pass, who answers for each file. Its keys are the same for every spelling of a
// path and every link that leads to it.
type paths struct {
	node   host.Host
	record *store.Record
	// recorded maps a key to its name in the index; ofStep lists those names as the pass found them.
	recorded map[string]string
	ofStep   map[string][]string
	claims   map[string]claim
	// spared are not pruned, claimed or not; forgotten keep no copy; wantedDirs stay even when empty.
	spared, forgotten, wantedDirs map[string]bool
	// real gives a path with no link in its folder. A link at the path itself is replaced, not followed.
	real func(path string) string
}

type claim struct{ step, spelling string }

func newPaths(node host.Host, record *store.Record) *paths {
	p := &paths{
		node: node, record: record, recorded: map[string]string{}, ofStep: map[string][]string{},
		claims: map[string]claim{}, real: node.ParentResolver(),
		spared: map[string]bool{}, forgotten: map[string]bool{}, wantedDirs: map[string]bool{},
	}
	for _, name := range slices.Sorted(maps.Keys(record.Files)) {
		p.recorded[p.key(name)] = name
		p.ofStep[record.Files[name].Step] = append(p.ofStep[record.Files[name].Step], name)
	}
	return p
}

func (p *paths) key(path string) string { return p.node.Key(p.real(path)) }

// name is the path's in the index, or the one that it will have there.
func (p *paths) name(path string) string { return cmp.Or(p.recorded[p.key(path)], p.real(path)) }

func (p *paths) entry(path string) *store.File { return p.record.Files[p.name(path)] }

func (p *paths) isWanted(path string) bool {
	_, claimed := p.claims[p.key(path)]
	return claimed || p.spared[p.key(path)]
}

func (p *paths) claim(file resource.File, step string) error {
	if !p.node.IsAbs(file.Path) || p.node.Join(file.Path) != file.Path {
		return fault.New(fault.Usage, "%q is not a clean, absolute path", file.Path)
	}
	const remedy = "take it out of the config's files, or turn the other step off"
	key := p.key(file.Path)
	other, taken := p.claims[key]
	switch {
	case file.Amends && (taken || file.Absent):
		return nil
	case file.Amends && p.entry(file.Path) != nil:
		step = cmp.Or(p.entry(file.Path).Step, step)
	case taken && other.spelling != file.Path:
		return fault.New(fault.Usage, "%s of step %s and %s of step %s are one file",
			file.Path, step, other.spelling, other.step).Fix(remedy)
	case taken:
		return fault.New(fault.Usage, "%s has two owners: steps %s and %s",
			file.Path, min(other.step, step), max(other.step, step)).Fix(remedy)
	}
	p.claims[key] = claim{step, file.Path}
	return nil
}
