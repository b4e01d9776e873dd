package agent

import (
	"bytes"
	"encoding/json"
	"slices"

	"azure-node-agent/agent/host"
)

// A record says which files to remove and what to write, so one wrong byte that leaves it valid
// JSON could cost a file that is not the agent's. Its first member is therefore a checksum of the
// rest. The first release wrote none, and ignores it.
const (
	sealStart = `{"checksum":"`
	sealEnd   = `",`
)

// seal takes a JSON object that has members.
func seal(object []byte) []byte {
	return slices.Concat([]byte(sealStart+digest(object[1:])+sealEnd), object[1:])
}

type record interface {
	// isSound is all that can be checked where there is no checksum.
	isSound() bool
}

// unseal decodes a record, and reports whether it is whole.
func unseal(content []byte, into record) bool {
	if rest, sealed := bytes.CutPrefix(content, []byte(sealStart)); sealed {
		sum, members, _ := bytes.Cut(rest, []byte(sealEnd))
		return string(sum) == digest(members) && json.Unmarshal(content, into) == nil
	}
	// An unknown member here is damage, to the checksum's own name for one.
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	return json.Valid(content) && decoder.Decode(into) == nil && into.isSound()
}

// isFilePath reports whether the engine would have accepted the path for a file.
func isFilePath(layout host.Layout, path string) bool {
	return layout.IsAbs(path) && layout.Join(path) == path && layout.Dir(path) != path
}
