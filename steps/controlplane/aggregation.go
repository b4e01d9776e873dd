package controlplane

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/controlplane/aggregation"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/step"
)

const (
	// A healthy etcd answers at once. This covers an election.
	etcdPatience = 10 * time.Second
	// aks-engine's sets last two years, and nothing else renews them.
	renewAhead = 30 * 24 * time.Hour
)

func (s *Steps) Aggregation() step.Step {
	return step.Step{
		Name:    "aggregation",
		Summary: "Give every API server the same proxy certificates for aggregated APIs",
		Needs:   []string{stepEtcd},
		Before:  []string{step.Kubelet},
		Only:    step.OnControlPlane,
		Plan:    s.planAggregation,
	}
}

func (s *Steps) planAggregation(ctx context.Context) (resource.Plan, error) {
	if !s.Config.ControlPlane.Aggregation.Enabled {
		return resource.Skip("controlPlane.aggregation.enabled is not set"), nil
	}
	keys, err := s.controlPlaneKeys(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Plan{Reason: "given in the config"}
	set := aggregation.Set{CA: keys.proxyCA.cert, Cert: keys.proxy.cert, Key: keys.proxy.key}
	if set.Key == nil {
		if set, err = s.agreeOnProxy(ctx, keys.ca, &plan); err != nil {
			return resource.Plan{}, err
		}
	} else if err := set.Check(time.Now()); err != nil {
		return resource.Plan{}, fault.New(fault.Certificate,
			"controlPlane.aggregation.cert is not a valid client certificate of its ca: %w", err).
			Fix("correct it in %s", s.Config.Where(config.Field{"controlPlane", "aggregation"}))
	}
	secret.New(string(set.Key))
	plan.Add(resource.File{Path: s.CertPath("proxy.key"), Content: set.Key, Mode: 0o600},
		s.certFile("proxy.crt", set.Cert), s.certFile("proxy-ca.crt", set.CA))
	return plan, nil
}

// agreeOnProxy prefers the set in etcd, and otherwise shares this node's. Members that start at
// once derive the same set, so it does not matter whose transaction wins.
func (s *Steps) agreeOnProxy(ctx context.Context, ca keyPair, plan *resource.Plan) (aggregation.Set, error) {
	own, origin, err := s.ownProxySet(ca)
	if plan.Reason = origin; err != nil {
		return own, err
	}
	var shared aggregation.Shared
	err = s.askEtcd(ctx, func(ctx context.Context, client *etcd.Client) (err error) {
		shared, err = aggregation.Read(ctx, client)
		return err
	})
	switch {
	case errors.Is(err, host.ErrUnavailable):
	case err != nil:
		plan.Warn("cannot compare the proxy certificates with those in etcd: %v", err)
	case shared.Equal(own), shared.Check(time.Now().Add(renewAhead)) == nil:
		plan.Reason = "shared through etcd"
		return shared.Set, nil
	default:
		share := func(ctx context.Context, client *etcd.Client) error { return shared.Replace(ctx, client, own) }
		plan.Add(s.changeEtcd("share the proxy certificates through etcd", share,
			"run again, or give them in controlPlane.aggregation"))
	}
	return own, nil
}

func (s *Steps) ownProxySet(ca keyPair) (set aggregation.Set, origin string, err error) {
	read := s.readFromCertDir
	set = aggregation.Set{CA: read("proxy-ca.crt"), Cert: read("proxy.crt"), Key: read("proxy.key")}
	if set.Check(time.Now().Add(renewAhead)) == nil {
		return set.Normal(), "reused from disk", nil
	}
	set, err = aggregation.Derive(ca.parsed.Leaf, ca.parsed.PrivateKey)
	return set, "derived from the CA's key", fault.Default(fault.Certificate, err)
}
