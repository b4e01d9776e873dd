package kubelet

import (
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"azure-node-agent/agent/host"
)

const (
	logindService = "systemd-logind"
	delaySetting  = "InhibitDelayMaxSec"
	// The drop-in whose name sorts last wins, and unattended-upgrades ships one that begins with u.
	logindDropIn = "/etc/systemd/logind.conf.d/zz-azure-node-agent.conf"
)

// delayLimit is how long logind lets a program hold a shutdown back, and the file that says so.
type delayLimit struct {
	longest time.Duration
	file    string
}

func (d delayLimit) overridesAgent() bool { return path.Base(d.file) > path.Base(logindDropIn) }

var delayLine = regexp.MustCompile(`(?m)^[ \t]*` + delaySetting + `[ \t]*=(.*)$`)

// imagesDelayLimit leaves the agent's drop-in out. So it reads the files: logind would count that one in.
func imagesDelayLimit(files host.FileReader) delayLimit {
	mainFile, dropIns := "", map[string]string{}
	// A file hides those of the same name in the folders before its own.
	for _, dir := range []string{"/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd"} {
		if _, err := files.Stat(dir + "/logind.conf"); err == nil {
			mainFile = dir + "/logind.conf"
		}
		names, _ := files.ReadDir(dir + "/logind.conf.d")
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && name != path.Base(logindDropIn) {
				dropIns[name] = dir + "/logind.conf.d/" + name
			}
		}
	}
	inOrder := []string{mainFile}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		inOrder = append(inOrder, dropIns[name])
	}
	limit := delayLimit{longest: 5 * time.Second}
	for _, file := range inOrder {
		content, _ := files.ReadFile(file)
		for _, line := range delayLine.FindAllStringSubmatch(string(content), -1) {
			if span, valid := parseTimeSpan(line[1]); valid {
				limit = delayLimit{span, file}
			}
		}
	}
	return limit
}

var (
	timeSpanPart  = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)\s*([a-z]*)\s*`)
	timeSpanUnits = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond,
		"": time.Second, "s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
	}
)

// parseTimeSpan reads systemd's "90", "1min 30s" or "infinity".
func parseTimeSpan(text string) (span time.Duration, valid bool) {
	const forever = time.Duration(math.MaxInt64 / 2)
	if text = strings.TrimSpace(text); text == "infinity" || text == "" {
		return forever, text != ""
	}
	total := 0.0
	for text != "" {
		part := timeSpanPart.FindStringSubmatch(text)
		if part == nil || timeSpanUnits[part[2]] == 0 {
			return 0, false
		}
		number, _ := strconv.ParseFloat(part[1], 64)
		total, text = total+number*float64(timeSpanUnits[part[2]]), text[len(part[0]):]
	}
	return time.Duration(min(total, float64(forever))), true
}
