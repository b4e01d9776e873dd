// Package kubeletconfig checks kubelet's settings against its version, and renders its arguments and
// its config file.
package kubeletconfig

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The minor versions of the oldest and the newest kubelet that the tables describe.
const (
	oldestMinor = 17
	newestMinor = 37
)

// Version is a Kubernetes 1.x release.
type Version struct {
	Minor, Patch int
}

var versionPattern = regexp.MustCompile(`^(?:Kubernetes )?v?1\.(\d{1,9})(?:\.(\d{1,9}))?(?:[-+][\w.+-]+)?$`)

// ParseVersion reads "1.30", "v1.34.3", "1.17.5-azs" or the output of kubelet --version.
func ParseVersion(text string) (Version, error) {
	match := versionPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Version{}, fmt.Errorf("%.60q is not a Kubernetes version such as 1.34.3", text)
	}
	minor, _ := strconv.Atoi(match[1])
	patch, _ := strconv.Atoi(match[2]) // None is zero.
	return Version{Minor: minor, Patch: patch}, nil
}

func (v Version) String() string { return fmt.Sprintf("1.%d.%d", v.Minor, v.Patch) }

// AtLeast reports whether v is 1.minor or later.
func (v Version) AtLeast(minor int) bool { return v.Minor >= minor }

// span is the minor versions that have a flag, a config field or a feature gate. Zero leaves an
// end open.
type span struct {
	since, gone int
}

func (s span) notYet(v Version) bool  { return !v.AtLeast(s.since) }
func (s span) removed(v Version) bool { return s.gone != 0 && v.AtLeast(s.gone) }
func (s span) has(v Version) bool     { return !s.notYet(v) && !s.removed(v) }

// byName turns lists of names, separated by white space, into a table.
func byName(lists map[span]string) map[string]span {
	table := map[string]span{}
	for versions, names := range lists {
		for name := range strings.FieldsSeq(names) {
			table[name] = versions
		}
	}
	return table
}
