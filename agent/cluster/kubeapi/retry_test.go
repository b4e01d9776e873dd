package kubeapi

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"azure-node-agent/agent/fault"
)

func TestRetry(t *testing.T) {
	const deadline = time.Minute
	always := func(err error) func(time.Duration) error { return func(time.Duration) error { return err } }
	coded := func(code fault.Code) error { return fault.New(code, "code %d", code) }
	for name, c := range map[string]struct {
		fails    func(elapsed time.Duration) error
		from, to time.Duration
		code     fault.Code
		logs     int
	}{
		"DNS":           {always(coded(fault.APIServerDNS)), deadline, deadline, fault.APIServerDNS, 1},
		"TLS":           {always(coded(fault.APIServerTLS)), patience, 2 * patience, fault.APIServerTLS, 1},
		"authorisation": {always(coded(fault.APIServerAuth)), patience, 2 * patience, fault.APIServerAuth, 1},
		"marked":        {always(Transient(coded(fault.APIServerAuth))), deadline, deadline, fault.APIServerAuth, 1},
		"anything else": {always(errors.New("no")), 0, 0, fault.Unclassified, 0},
		"clock": {func(time.Duration) error {
			return &clockError{cert: &x509.Certificate{}, now: time.Now()}
		}, deadline, deadline, fault.Clock, 1},
		"a control plane starts": {func(elapsed time.Duration) error {
			return []error{coded(fault.APIServerDNS), coded(fault.APIServerConnect), nil}[elapsed/(10*time.Second)]
		}, 20 * time.Second, 24 * time.Second, fault.OK, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			log, logged := logtest.NewNullLogger()
			start := time.Now()
			err := Retry(ctx, log, func(context.Context) error { return c.fails(time.Since(start)) })
			if took := time.Since(start); took < c.from || took > c.to || fault.CodeOf(err) != c.code ||
				len(logged.Entries) != c.logs {
				t.Errorf("%s: %v after %s and %d log lines", name, err, took, len(logged.Entries))
			}
		})
	}
}

func TestRetryReportsTheCauseAndNotTheDeadline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	log, logged := logtest.NewNullLogger()
	err := Retry(ctx, log, func(ctx context.Context) error {
		if len(logged.Entries) == 0 {
			return fault.New(fault.APIServerDNS, "no such host")
		}
		cancel()
		return ctx.Err()
	})
	if fault.CodeOf(err) != fault.APIServerDNS || !strings.HasPrefix(logged.LastEntry().Message, "no such host") {
		t.Errorf("got %v", err)
	}
}
