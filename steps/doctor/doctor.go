// Package doctor finds out what keeps a node from working, and changes nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/facts"
)

const (
	checkTimeout = 4 * time.Second
	// checkGrace lets a check that has met its deadline say what it was waiting for.
	checkGrace = time.Second
)

// Verdict is how a check ended.
type Verdict string

// The verdicts.
const (
	VerdictOK      Verdict = "ok"
	VerdictWarning Verdict = "warning"
	VerdictFailed  Verdict = "failed"
	VerdictSkipped Verdict = "skipped"
)

// Diagnosis is the outcome of one check. A warning or a failure always has a remedy.
type Diagnosis struct {
	Name     string     `json:"name"`
	Status   Verdict    `json:"status"`
	Message  string     `json:"message"`
	Remedy   string     `json:"remedy,omitempty"`
	ExitCode fault.Code `json:"exitCode,omitempty"`
}

// Target is the node to diagnose. Its Config may be nil, partial or invalid.
type Target struct {
	facts.Options
	// ConfigError is why the config cannot be loaded or is invalid.
	ConfigError error
	// Lost names the part of the latest run's config that cannot be read again.
	Lost string
	// Certificates are the paths of the node's certificates.
	Certificates []string
}

// doctor goes by what is on the node, since the config may be what is wrong.
type doctor struct {
	Target
	wanted *facts.Run
	// installed has the flags and the config that kubelet's files hold, in place of the user's.
	installed    facts.Given
	installedErr error
	access       apiAccess

	// node is what checkAuthorisation saw, for the check that needs it.
	node cluster.NodeState
}

type check struct {
	name string
	// needs is an earlier check whose failure makes this one pointless.
	needs string
	// live checks ask the running machine what the host cannot. Those that need one are skipped with it.
	live bool
	// linux checks are about what only Linux has.
	linux bool
	run   func(context.Context) Diagnosis
}

func (d *doctor) checks() []check {
	return []check{
		{name: "config", run: d.checkConfig},
		{name: "imds", run: d.checkIMDS},
		{name: "dns", live: true, run: d.checkDNS},
		{name: "tcp", needs: "dns", run: d.checkTCP},
		{name: "tls", needs: "tcp", run: d.checkTLS},
		{name: "authorisation", needs: "tls", run: d.checkAuthorisation},
		{name: "clock", needs: "tcp", run: d.checkClock},
		{name: "certificates", run: d.checkCertificates},
		{name: "proxy", run: d.checkProxy},
		{name: "runtime", run: d.checkRuntime},
		{name: "cgroup-driver", linux: true, run: d.checkCgroupDriver},
		{name: "swap", linux: true, run: d.checkSwap},
		{name: "disk", live: true, run: d.checkDisk},
		{name: "kubelet", run: d.checkKubelet},
		{name: "node", needs: "authorisation", run: d.checkNode},
	}
}

// Diagnose runs every check at once, changes nothing, and returns the outcomes in a fixed order.
func Diagnose(ctx context.Context, target Target) (found []Diagnosis) {
	options := target.Options
	options.Config, options.Log = cmp.Or(options.Config, &config.NodeConfig{}), nil
	d := &doctor{Target: target, wanted: facts.New(options.WithTakeover())}
	d.installed, d.installedErr = facts.Installed(target.Host)
	d.access = d.findAccess(ctx)

	checks := d.checks()
	outcomes := map[string]func() Diagnosis{}
	for _, c := range checks {
		needed := outcomes[c.needs]
		outcome := sync.OnceValue(func() Diagnosis { return d.perform(ctx, c, needed) })
		outcomes[c.name] = outcome
		go outcome()
	}
	for _, c := range checks {
		outcome := outcomes[c.name]()
		outcome.Name, outcome.Message, outcome.Remedy = c.name, secret.Redact(outcome.Message), secret.Redact(outcome.Remedy)
		found = append(found, outcome)
	}
	return found
}

func (d *doctor) perform(parent context.Context, c check, needed func() Diagnosis) (outcome Diagnosis) {
	if c.linux && d.wanted.IsWindows() {
		return skipped("it is for Linux only")
	}
	if c.live && !d.Host.Live() {
		return skipped("%v", host.ErrUnavailable)
	}
	if needed != nil {
		if before := needed(); before.Status == VerdictFailed {
			return skipped("%s failed", c.needs)
		} else if before.Status == VerdictSkipped {
			return before
		}
	}
	ctx, cancel := context.WithTimeout(parent, checkTimeout)
	defer cancel()
	// A system call on a hung disk heeds no context.
	ended := make(chan Diagnosis, 1)
	go func() { ended <- c.run(ctx) }()
	select {
	case outcome = <-ended:
	case <-time.After(checkTimeout + checkGrace):
		outcome = failed(fault.New(fault.Deadline, "no answer in %s", checkTimeout).
			Fix("look for a hung disk or an overloaded machine"))
	}
	if outcome.Status == VerdictFailed && parent.Err() != nil {
		return failed(context.Cause(parent))
	}
	return outcome
}

func passed(format string, args ...any) Diagnosis {
	return Diagnosis{Status: VerdictOK, Message: fmt.Sprintf(format, args...)}
}

func skipped(format string, args ...any) Diagnosis {
	return Diagnosis{Status: VerdictSkipped, Message: fmt.Sprintf(format, args...)}
}

func warned(message, remedy string) Diagnosis {
	return Diagnosis{Status: VerdictWarning, Message: message, Remedy: remedy}
}

func failed(err error) Diagnosis {
	return failedOr(err, fault.Unclassified, "run `agent run --dry-run` to see what differs from the config")
}

// failedOr supplies the code and the remedy that err may lack. A question that a folder cannot answer is no failure.
func failedOr(err error, code fault.Code, remedy string) Diagnosis {
	if errors.Is(err, host.ErrUnavailable) {
		return skipped("%v", host.ErrUnavailable)
	}
	return Diagnosis{
		Status: VerdictFailed, Message: strings.ReplaceAll(err.Error(), "\n", "; "),
		Remedy: cmp.Or(fault.RemedyOf(err), remedy), ExitCode: fault.CodeOf(fault.Default(code, err)),
	}
}

func (d *doctor) checkConfig(context.Context) Diagnosis {
	switch {
	case d.Lost != "":
		return skipped("the latest run used %s, which cannot be read again; the checks go by the node's files", d.Lost)
	case d.ConfigError != nil:
		return failedOr(d.ConfigError, fault.Usage,
			"correct the config, or name another with --config; the other checks go by the node's files")
	}
	return passed("the config is valid")
}

func (d *doctor) checkIMDS(ctx context.Context) Diagnosis {
	cfg := d.wanted.Config
	switch {
	case d.Instance != nil && len(d.Instance.UserData) == 0:
		return skipped("--imds-file stands in for it")
	case d.Instance != nil:
		return skipped("its document came with the config, from user data or --imds-file")
	case cfg.IMDS.Disabled:
		return skipped("imds.disabled is set")
	case cfg.IMDS.Endpoint == "" && !d.Host.Live():
		return skipped("under --root it is asked only if imds.endpoint names it")
	case (d.ConfigError != nil || d.Lost != "") && facts.RequireAzure(cfg) != nil:
		return skipped("this is not an Azure VM, and no config names imds.endpoint")
	}
	node, err := d.wanted.Node(ctx)
	if err != nil {
		return failedOr(err, fault.IMDS, "check that no firewall rule or route on this VM keeps it from IMDS")
	}
	return passed("it answers, and this is node %s", node.Name)
}
