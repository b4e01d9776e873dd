package daemon

import (
	"bytes"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
)

func (d *daemon) publishMetrics(settings config.Daemon) {
	node := d.Engine.Host.View()
	path := report.MetricsPath(settings)
	last, err := report.Last(node)
	if err != nil || settings.MetricsFile == "" && !node.Exists(node.Dir(path)) {
		return
	}
	d.mu.Lock()
	content := metrics(last, d.notes, len(d.drift), report.Certificates(node))
	d.mu.Unlock()
	if old, _ := node.Files.ReadFile(path); bytes.Equal(old, content) {
		return
	}
	if err := d.Engine.Host.Files.WriteVolatile(path, content, host.Attributes{Mode: 0o644}); err != nil {
		d.Engine.Log.Warnf("cannot write the metrics: %v", err)
	}
}

func metrics(last report.Run, notes Notes, drift int, certificates []report.Certificate) []byte {
	var text bytes.Buffer
	family := func(name, help string, kind dto.MetricType, metrics ...*dto.Metric) {
		// Only a family without metrics is refused, and that is rightly left out.
		_, _ = expfmt.MetricFamilyToText(&text, &dto.MetricFamily{
			Name: new("azure_node_agent_" + name), Help: &help, Type: &kind, Metric: metrics,
		})
	}
	gauge := func(name, help string, value float64) {
		family(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
	}
	labelled := func(label, text string, value float64) *dto.Metric {
		return &dto.Metric{Label: []*dto.LabelPair{{Name: &label, Value: &text}}, Gauge: &dto.Gauge{Value: &value}}
	}
	var steps, expiries []*dto.Metric
	for _, step := range last.Steps {
		steps = append(steps, labelled("step", step.Name, float64(step.DurationMs)/1000))
	}
	for _, certificate := range certificates {
		expiries = append(expiries, labelled("path", certificate.Path, float64(certificate.NotAfter.Unix())))
	}
	oneIf := map[bool]float64{true: 1}

	gauge("run_success", "Whether the last run succeeded.", oneIf[last.Result == report.ResultSucceeded])
	gauge("run_exit_code", "The last run's exit code.", float64(last.ExitCode))
	gauge("run_start_timestamp_seconds", "When the last run started.", float64(last.StartedAt.Unix()))
	gauge("run_duration_seconds", "How long the last run took.", float64(last.DurationMs)/1000)
	family("step_duration_seconds", "How long each step of the last run took.", dto.MetricType_GAUGE, steps...)
	gauge("config_applied", "0 while the config is invalid, unreadable or rolled back.", oneIf[notes.Problem == ""])
	gauge("drift", "How many changes a repair would make.", float64(drift))
	gauge("drift_check_success", "0 while drift cannot be measured or repaired.", oneIf[notes.DriftProblem == ""])
	family("drift_repairs_total", "Changes made to repair drift.", dto.MetricType_COUNTER,
		&dto.Metric{Counter: &dto.Counter{Value: new(float64(notes.Repairs))}})
	family("certificate_expiry_timestamp_seconds", "When each certificate expires.", dto.MetricType_GAUGE, expiries...)
	return text.Bytes()
}
