package store

import "azure-node-agent/agent/host"

// Each action that has run has a small file, so that recording one costs the same however many there are.
func (r *Record) actionPath(action string) string { return r.path(actions, Digest([]byte(action))) }

// HasRun reports whether the action has succeeded with this definition.
func (r *Record) HasRun(action, definition string) bool {
	content, _ := r.node.Files.ReadFile(r.actionPath(action))
	return string(content) == Digest([]byte(definition))
}

// MarkRun records an action's success.
func (r *Record) MarkRun(action, definition string) error {
	return host.DiskFault(r.markRun(action, Digest([]byte(definition))))
}

func (r *Record) markRun(action, digest string) error {
	if err := r.node.MakeDirs(r.path(actions), 0o700); err != nil {
		return err
	}
	return r.node.Files.WriteFile(r.actionPath(action), []byte(digest), private)
}
