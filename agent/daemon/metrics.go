package daemon

import (
	"bytes"
	"fmt"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
)

func (d *daemon) publishMetrics(origin agent.Origin) {
	node := d.Engine.Host.View()
	path := origin.MetricsPath()
	report, err := agent.LastReport(node)
	if err != nil || origin.MetricsFile == "" && !node.Exists(node.Dir(path)) {
		return
	}
	d.mu.Lock()
	content := metrics(report, d.notes, len(d.drift), agent.Certificates(node))
	d.mu.Unlock()
	if old, _ := node.Files.ReadFile(path); bytes.Equal(old, content) {
		return
	}
	if err := d.Engine.Host.Files.WriteVolatile(path, content, host.Attributes{Mode: 0o644}); err != nil {
		d.Engine.Log.Warnf("cannot write the metrics: %v", err)
	}
}

func metrics(report agent.Report, notes Notes, drift int, certificates []agent.Certificate) []byte {
	var text bytes.Buffer
	family := func(name, kind, help string) func(labels string, value float64) {
		name = "azure_node_agent_" + name
		fmt.Fprintf(&text, "# HELP %[1]s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
		return func(labels string, value float64) { fmt.Fprintf(&text, "%s%s %v\n", name, labels, value) }
	}
	oneIf := map[bool]float64{true: 1}

	family("run_success", "gauge", "Whether the last run succeeded.")("", oneIf[report.Result == agent.ResultSucceeded])
	family("run_exit_code", "gauge", "The last run's exit code.")("", float64(report.ExitCode))
	family("run_start_timestamp_seconds", "gauge", "When the last run started.")("", float64(report.StartedAt.Unix()))
	family("run_duration_seconds", "gauge", "How long the last run took.")("", float64(report.DurationMs)/1000)
	step := family("step_duration_seconds", "gauge", "How long each step of the last run took.")
	for _, s := range report.Steps {
		step(fmt.Sprintf("{step=%q}", s.Name), float64(s.DurationMs)/1000)
	}
	family("config_applied", "gauge", "0 while the config is invalid, unreadable or rolled back.")("", oneIf[notes.Problem == ""])
	family("drift", "gauge", "How many changes a repair would make.")("", float64(drift))
	family("drift_check_success", "gauge", "0 while drift cannot be measured or repaired.")("", oneIf[notes.DriftProblem == ""])
	family("drift_repairs_total", "counter", "Changes made to repair drift.")("", float64(notes.Repairs))
	expiry := family("certificate_expiry_timestamp_seconds", "gauge", "When each certificate expires.")
	for _, certificate := range certificates {
		expiry(fmt.Sprintf("{path=%q}", certificate.Path), float64(certificate.NotAfter.Unix()))
	}
	return text.Bytes()
}
