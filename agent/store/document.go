package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// A document says which files to remove and what to write, so one wrong byte that leaves it valid
// JSON could cost a file that is not the agent's. Its first member is therefore a checksum of the
// rest, and a mirror stands in for it if that does not match.
const (
	sealStart    = `{"checksum":"`
	sealEnd      = `",`
	mirrorSuffix = ".copy"
)

type document struct {
	node host.Host
	path string
	// onDisk is what both copies hold, if they agree.
	onDisk []byte
}

// condition is how a document was found.
type condition int

const (
	whole condition = iota
	absent
	mirrored
	lost
)

func (d *document) mirror() string { return d.path + mirrorSuffix }

// version is 0 for a document that is missing or damaged.
func (d *document) version() (int, error) {
	content, err := d.node.Files.ReadFile(d.path)
	if err != nil && !host.IsMissing(err) {
		return 0, host.DiskFault(err)
	}
	var header struct {
		Version int `json:"version"`
	}
	if _, sound := unseal(content); !sound || json.Unmarshal(content, &header) != nil {
		return 0, nil //nolint:nilerr // The caller deals with damage.
	}
	if header.Version > format {
		return 0, fault.New(fault.State, "%s has format %d, and this agent reads up to %d", d.path, header.Version, format).
			Fix("install the agent that wrote it, or a later one; nothing was changed")
	}
	return header.Version, nil
}

// read leaves into as it is unless a copy is whole.
func (d *document) read(into any) (condition, error) {
	first, firstErr := d.node.Files.ReadFile(d.path)
	second, secondErr := d.node.Files.ReadFile(d.mirror())
	decode := func(content []byte) bool {
		sealed, sound := unseal(content)
		return sealed && sound && json.Unmarshal(content, into) == nil
	}
	switch {
	case firstErr != nil && !host.IsMissing(firstErr):
		return lost, firstErr
	case decode(first):
		if bytes.Equal(first, second) {
			d.onDisk = first
		}
		return whole, nil
	case decode(second):
		return mirrored, nil
	case firstErr == nil || secondErr == nil:
		return lost, nil
	}
	var err error
	d.onDisk, err = seal(into)
	return absent, err
}

// write does not wait for the mirror to reach the disk: it counts only if the document is damaged too.
func (d *document) write(value any) error {
	content, err := seal(value)
	if err != nil || bytes.Equal(content, d.onDisk) {
		return err
	}
	d.onDisk = nil
	if err := d.node.Files.WriteFile(d.path, content, private); err != nil {
		return err
	}
	if err := d.node.Files.WriteVolatile(d.mirror(), content, private); err != nil {
		// A stale mirror is worse than none.
		return errors.Join(err, d.node.Files.Remove(d.mirror()))
	}
	d.onDisk = content
	return nil
}

// seal takes a value that encodes as an object with members.
func seal(value any) ([]byte, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(sealStart+Digest(object[1:])+sealEnd), object[1:]), nil
}

// unseal reports whether the content has a checksum, and whether nothing speaks against it.
func unseal(content []byte) (sealed, sound bool) {
	rest, sealed := bytes.CutPrefix(content, []byte(sealStart))
	sum, members, _ := bytes.Cut(rest, []byte(sealEnd))
	return sealed, !sealed || string(sum) == Digest(members)
}
