package steps

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/internal/etcd"
)

func (in *inputs) awaitEtcd(ctx context.Context) error {
	client, err := in.etcdClient(ctx)
	if err != nil {
		return err
	}
	local, timeout := in.Config.ControlPlane.Etcd.IsLocal(), in.controlPlaneTimeout()
	var firstDeath time.Time
	err = in.keepTrying(ctx, "etcd", timeout, func(ctx context.Context) error {
		err := client.Health(ctx)
		switch {
		case err == nil, errors.Is(err, etcd.ErrGRPCOnly) && !local:
			return nil
		case isRefusedCertificate(err):
			return backoff.Permanent(fault.New(fault.EtcdHealth, "cannot talk to etcd: %w", err).
				Fix("check that controlPlane.etcd.ca signed serverCert and clientCert, and that serverCert names that address"))
		case local:
			if death := in.etcdDeath(ctx, &firstDeath); death != nil {
				return backoff.Permanent(death)
			}
		}
		return err
	})
	if fault.CodeOf(err) != fault.Unclassified {
		return err
	}
	remedy := "check controlPlane.etcd.endpoints, and that this node may reach them"
	if local {
		remedy = "check that most members run, reach each other on port 2380 and accept each other's peer certificates" + in.etcdSaid(ctx, time.Now().Add(-time.Minute), "; etcd said: ")
	}
	return fault.New(fault.EtcdHealth, "etcd is not healthy after %s: %w", timeout, err).Fix("%s", remedy)
}

// isRefusedCertificate reports whether either side distrusts the other, which waiting cannot cure.
func isRefusedCertificate(err error) bool {
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return !strings.Contains(err.Error(), "is before")
	}
	// The type of a received alert is not exported.
	return strings.Contains(err.Error(), "remote error: tls:") && strings.Contains(err.Error(), "certificate")
}

// etcdDeath returns an error once etcd is dead again after it has had time to restart.
func (in *inputs) etcdDeath(ctx context.Context, first *time.Time) error {
	const restartsWithin = 3 * time.Second
	status, err := in.Host.Services.Status(ctx, etcdService)
	if dead := err == nil && !status.Running && !status.Starting; !dead {
		return nil
	}
	if first.IsZero() {
		*first = time.Now()
	}
	if time.Since(*first) < restartsWithin {
		return nil
	}
	return fault.New(fault.EtcdStart, "etcd keeps exiting%s", in.etcdSaid(ctx, status.Since, ": ")).
		Fix("check controlPlane.etcd; see journalctl -u etcd")
}

// etcdSaid picks the log line most likely to name the cause: etcd prints its whole usage after a bad flag.
func (in *inputs) etcdSaid(ctx context.Context, since time.Time, prefix string) string {
	lines, _ := in.Host.Services.Log(ctx, etcdService, since)
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "etcd.service: ") && !strings.Contains(line, "Failed at step") ||
			strings.HasPrefix(line, "Start") || strings.HasPrefix(line, "Stopp")
	})
	if len(lines) == 0 {
		return ""
	}
	for _, sign := range []string{"flag provided but not defined", "invalid value", "fatal", "panic", " C | ", "rejected connection", "could not connect"} {
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, sign) }); i >= 0 {
			return prefix + lines[i]
		}
	}
	return prefix + lines[len(lines)-1]
}
