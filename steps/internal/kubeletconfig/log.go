package kubeletconfig

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
)

const maxLogLine = 600

var (
	klogLine       = regexp.MustCompile(`^([EF])\d{4} [\d:.]+\s+\d+ \S+:\d+\] (.*)`)
	structuredLine = regexp.MustCompile(`^("(?:[^"\\]|\\.)*")(?: err=("(?:[^"\\]|\\.)*"|<$))?`)
	// plainFatal is what cobra, Go's runtime and systemd print.
	plainFatal = regexp.MustCompile(`^Error: (.+)|^((?:panic|fatal error): .+)|` +
		`^kubelet\.service: (Failed (?:at step|to load environment) .+)`)
	// fatalMessage is what kubelet logs as an ordinary error just before it exits.
	fatalMessage = regexp.MustCompile(`(?i)^(command failed|unknown command|failed to (run kubelet|parse kubelet flag|` +
		`(load|validate) kubelet|set feature gates|construct kubelet|` +
		`start (ContainerManager|cAdvisor)|initialize internal modules|listen and serve))`)
	// Some kubelets append their whole configuration to a complaint about one field.
	configDump = regexp.MustCompile(`,? path[:=] ?"?&TypeMeta.*`)
	logWord    = regexp.MustCompile(`[a-z0-9-]+`)
)

// logEntry is an error in kubelet's log.
type logEntry struct {
	text  string
	fatal bool
}

// FatalLine returns why kubelet exited, from the log of one process. If no line is known to be
// fatal, it returns the last error, or "".
func FatalLine(log []string) (line string, fatal bool) {
	entries := logErrors(log)
	if i := slices.IndexFunc(entries, func(entry logEntry) bool { return entry.fatal }); i >= 0 {
		return entries[i].text, true
	}
	return LastError(log, ""), false
}

// LastError returns the last error in kubelet's log that mentions one of the lower-case topics.
func LastError(log []string, topics ...string) string {
	for _, entry := range slices.Backward(logErrors(log)) {
		text := strings.ToLower(entry.text)
		if slices.ContainsFunc(topics, func(topic string) bool { return strings.Contains(text, topic) }) {
			return entry.text
		}
	}
	return ""
}

func logErrors(log []string) (entries []logEntry) {
	for i, line := range log {
		entry := parseLogLine(line, log[i+1:])
		if entry.text == "" {
			continue
		}
		entry.fatal = entry.fatal || fatalMessage.MatchString(entry.text)
		entry.text = configDump.ReplaceAllString(strings.TrimPrefix(entry.text, "command failed: "), "")
		entry.text = strings.Join(strings.Fields(entry.text), " ")
		if len(entry.text) > maxLogLine {
			entry.text = strings.ToValidUTF8(entry.text[:maxLogLine], "") + "..."
		}
		entries = append(entries, entry)
	}
	return entries
}

func parseLogLine(line string, following []string) logEntry {
	if match := klogLine.FindStringSubmatch(line); match != nil {
		return logEntry{text: klogMessage(match[2], following), fatal: match[1] == "F"}
	}
	if match := plainFatal.FindStringSubmatch(line); match != nil {
		return logEntry{text: strings.Join(match[1:], ""), fatal: true}
	}
	// With --logging-format=json, errors are the entries that have no verbosity.
	var entry struct {
		Msg, Err string
		V        *int
	}
	if json.Unmarshal([]byte(line), &entry) != nil || entry.V != nil || entry.Err == "" {
		return logEntry{}
	}
	return logEntry{text: entry.Msg + ": " + entry.Err}
}

// klogMessage turns `"message" err="cause" key=value` into "message: cause".
func klogMessage(text string, following []string) string {
	match := structuredLine.FindStringSubmatch(text)
	if match == nil || match[2] == "" {
		return text
	}
	message, _ := strconv.Unquote(match[1])
	cause, _ := strconv.Unquote(match[2])
	if match[2] == "<" {
		// A cause of several lines follows, up to a line that starts with ">".
		end := slices.IndexFunc(following, func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), ">") })
		cause = strings.Join(following[:max(end, 0)], " ")
	}
	return message + ": " + cause
}

// Blame returns the user's flag or config field that a line of kubelet's names, or else whose
// value it quotes. It returns nil if there is none.
func Blame(cfg *config.NodeConfig, line string) config.Field {
	for _, word := range logWord.FindAllString(strings.ToLower(line), -1) {
		if _, set := cfg.Kubelet.Flags[word]; set {
			return flagsField.Child(word)
		}
		for name := range cfg.Kubelet.Config {
			if strings.EqualFold(name, word) {
				return configField.Child(name)
			}
		}
	}
	for _, name := range sortedKeys(cfg.Kubelet.Flags) {
		if mentions(line, cfg.Kubelet.Flags[name]) {
			return flagsField.Child(name)
		}
	}
	for _, name := range sortedKeys(cfg.Kubelet.Config) {
		if text, ok := cfg.Kubelet.Config[name].(string); ok && mentions(line, text) {
			return configField.Child(name)
		}
	}
	return nil
}

// mentions takes a value only in quotes, unless it is a path: "true" or "systemd" may be in any line.
func mentions(line, value string) bool {
	return len(value) > 1 &&
		(strings.Contains(line, strconv.Quote(value)) || value[0] == '/' && strings.Contains(line, value))
}
