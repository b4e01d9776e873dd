package display

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/secret"
)

// NewLogger returns a logger that writes "level: message" lines to standard error, without secrets.
func NewLogger() *logrus.Logger {
	log := logrus.New()
	toJournal, _ := journal.StderrIsJournalStream()
	log.SetFormatter(lineFormatter{toJournal})
	return log
}

type lineFormatter struct{ toJournal bool }

// priorities let `journalctl --priority` tell a failure from the rest.
var priorities = map[logrus.Level]string{logrus.ErrorLevel: "<3>", logrus.WarnLevel: "<4>"}

// Format gives the time only when debugging: cloud-init and the journal add their own.
func (f lineFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	var line strings.Builder
	if f.toJournal {
		line.WriteString(priorities[entry.Level])
	}
	if entry.Logger.IsLevelEnabled(logrus.DebugLevel) {
		line.WriteString(entry.Time.Format("15:04:05.000 "))
	}
	fmt.Fprintf(&line, "%s: ", entry.Level)
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		fmt.Fprintf(&line, "%s %v: ", key, entry.Data[key])
	}
	return []byte(secret.Redact(line.String()+entry.Message) + "\n"), nil
}
