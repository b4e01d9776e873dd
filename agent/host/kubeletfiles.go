package host

import "strings"

// ClosedForCIS reports whether the path is kubelet's config file, its unit or a drop-in of that. They hold
// no secret, but the CIS benchmark wants them readable by root alone.
func (l Layout) ClosedForCIS(path string) bool {
	unit := l.ServiceDefinition("kubelet")
	return l.OS == Linux && (path == l.Paths.KubeletConfig || path == unit || strings.HasPrefix(path, unit+".d/"))
}
