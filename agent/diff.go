package agent

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
)

// Past this size a diff helps nobody, and swells the report.
const largestDiffed = 128 << 10

func fileChange(file resource.File, now found, attributes host.Attributes, wasSecret bool) *report.Change {
	change := &report.Change{Kind: report.KindFile, Target: file.Path}
	change.Action, change.Detail = "create", fmt.Sprintf("mode %04o", attributes.Mode)
	if now.exists {
		change.Action, change.Detail = "update", attributeChange(now.Attributes, attributes)
		if string(now.content) == string(file.Content) {
			return change
		}
	}
	var hidden string
	mayShow := !wasSecret && !file.IsSecret() && !attributes.Private() && (!now.exists || !now.Private())
	if change.Diff, hidden = contentDiff(file, now, mayShow); hidden != "" {
		addDetail(change, hidden)
	}
	return change
}

// contentDiff returns a diff that is safe to print, or the reason that there is none.
func contentDiff(file resource.File, now found, mayShow bool) (diff, hidden string) {
	show := file.Show
	if show == nil {
		if !mayShow {
			return "", "content not shown"
		}
		show = func(content []byte) string { return string(content) }
	}
	before, beforeName := "", "/dev/null"
	if now.exists {
		before, beforeName = secret.Redact(show(now.content)), file.Path
	}
	after := secret.Redact(show(file.Content))
	switch both := before + after; {
	case len(both) > largestDiffed || !utf8.ValidString(both) || strings.ContainsAny(both, "\x00\x1b"):
		return "", fmt.Sprintf("%d bytes, not shown", len(file.Content))
	case strings.Contains(both, "PRIVATE KEY-----"):
		return "", "content not shown"
	case before == after && now.exists:
		return "", "only what is not shown differs"
	}
	return udiff.Unified(beforeName, file.Path, oneFlagALine(before), oneFlagALine(after)), ""
}

// oneFlagALine breaks up long command lines, so that a changed flag is one line of the diff.
func oneFlagALine(text string) string {
	const flag, manyFlags = " --", 3
	var broken strings.Builder
	for line := range strings.Lines(text) {
		if strings.Count(line, flag) >= manyFlags {
			line = strings.ReplaceAll(line, flag, "\n   "+flag)
		}
		broken.WriteString(line)
	}
	return broken.String()
}

func attributeChange(before, after host.Attributes) string {
	var parts []string
	if before.Mode != after.Mode {
		parts = append(parts, fmt.Sprintf("mode %04o to %04o", before.Mode, after.Mode))
	}
	if before.UID != after.UID || before.GID != after.GID {
		parts = append(parts, fmt.Sprintf("owner %d:%d to %d:%d", before.UID, before.GID, after.UID, after.GID))
	}
	return strings.Join(parts, ", ")
}
