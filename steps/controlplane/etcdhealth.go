package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/step"
)

func (s *Steps) awaitEtcd(ctx context.Context) error {
	client, err := s.etcdClient(ctx)
	if err != nil {
		return err
	}
	local, timeout := s.Config.ControlPlane.Etcd.IsLocal(), s.controlPlaneTimeout()
	var firstDeath time.Time
	err = step.KeepTrying(ctx, s.Log, "etcd", timeout, func(ctx context.Context) error {
		err := client.Health(ctx)
		switch {
		case err == nil, errors.Is(err, etcd.ErrGRPCOnly) && !local:
			return nil
		case isRefusedCertificate(err):
			return retry.Stop(fault.New(fault.EtcdHealth, "cannot talk to etcd: %w", err).
				Fix("check that controlPlane.etcd.ca signed serverCert and clientCert, and that serverCert names that address"))
		case local:
			if death := s.etcdDeath(ctx, &firstDeath); death != nil {
				return retry.Stop(death)
			}
		}
		return err
	})
	if fault.CodeOf(err) != fault.Unclassified {
		return err
	}
	remedy := "check controlPlane.etcd.endpoints, and that this node may reach them"
	if local {
		remedy = "check that most members run, reach each other on port 2380 and accept each other's peer certificates" +
			s.etcdSaid(ctx, time.Now().Add(-time.Minute), "; etcd said: ")
	}
	return fault.New(fault.EtcdHealth, "etcd is not healthy after %s: %w", timeout, err).Fix("%s", remedy)
}

// isRefusedCertificate reports whether either side distrusts the other, which waiting cannot cure.
func isRefusedCertificate(err error) bool {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return time.Now().After(invalid.Cert.NotAfter)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		// The type of a received alert is not exported.
		return strings.Contains(alert.Err.Error(), "certificate")
	}
	return errors.As(err, new(*tls.CertificateVerificationError))
}

// etcdDeath returns an error once etcd is dead again after it has had time to restart.
func (s *Steps) etcdDeath(ctx context.Context, first *time.Time) error {
	const restartsWithin = 3 * time.Second
	status, err := s.Host.Services.Status(ctx, etcdService)
	if dead := err == nil && !status.Running && !status.Starting; !dead {
		return nil
	}
	if first.IsZero() {
		*first = time.Now()
	}
	if time.Since(*first) < restartsWithin {
		return nil
	}
	return fault.New(fault.EtcdStart, "etcd keeps exiting%s", s.etcdSaid(ctx, status.Since, ": ")).
		Fix("check controlPlane.etcd; see journalctl -u etcd")
}

// etcdSaid picks the log line most likely to name the cause: etcd prints its whole usage after a bad flag.
func (s *Steps) etcdSaid(ctx context.Context, since time.Time, prefix string) string {
	lines, _ := s.Host.Services.Log(ctx, etcdService, since)
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "etcd.service: ") && !strings.Contains(line, "Failed at step") ||
			strings.HasPrefix(line, "Start") || strings.HasPrefix(line, "Stopp")
	})
	if len(lines) == 0 {
		return ""
	}
	for _, sign := range []string{
		"flag provided but not defined", "invalid value", "fatal",
		"panic", " C | ", "rejected connection", "could not connect",
	} {
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, sign) }); i >= 0 {
			return prefix + lines[i]
		}
	}
	return prefix + lines[len(lines)-1]
}
