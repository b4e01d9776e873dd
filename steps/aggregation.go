package steps

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/internal/aggregation"
	"azure-node-agent/steps/internal/etcd"
)

const (
	// A healthy etcd answers at once. This covers an election.
	etcdPatience = 10 * time.Second
	// aks-engine's sets last two years, and nothing else renews them.
	renewAhead = 30 * 24 * time.Hour
)

func aggregationStep() step {
	return step{
		name:    "aggregation",
		summary: "Give every API server the same proxy certificates for aggregated APIs",
		needs:   []string{stepEtcd},
		before:  []string{stepKubelet},
		plan:    onControlPlane(planAggregation),
	}
}

func planAggregation(ctx context.Context, in *inputs) (resource.Plan, error) {
	if !in.Config.ControlPlane.Aggregation.Enabled {
		return resource.Skip("controlPlane.aggregation.enabled is not set"), nil
	}
	keys, err := in.controlPlaneKeys(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Plan{Reason: "given in the config"}
	set := aggregation.Set{CA: keys.proxyCA, Cert: keys.proxy.cert, Key: keys.proxy.key}
	if !keys.proxy.isSet() {
		if set, err = agreeOnProxy(ctx, in, keys.ca, &plan); err != nil {
			return resource.Plan{}, err
		}
	} else if err := set.Check(time.Now()); err != nil {
		return resource.Plan{}, fault.New(fault.Certificate, "controlPlane.aggregation.cert is not a valid client certificate of its ca: %w", err).
			Fix("correct it in %s", in.Config.Where(config.Field{"controlPlane", "aggregation"}))
	}
	secret.New(string(set.Key))
	plan.Add(
		resource.File{Path: in.certPath("proxy.key"), Content: set.Key, Mode: 0o600},
		resource.File{Path: in.certPath("proxy.crt"), Content: set.Cert, Mode: 0o644, Show: pki.DescribeFully},
		resource.File{Path: in.certPath("proxy-ca.crt"), Content: set.CA, Mode: 0o644, Show: pki.DescribeFully},
	)
	return plan, nil
}

// agreeOnProxy prefers the set in etcd, and otherwise shares this node's. Members that start at
// once derive the same set, so it does not matter whose transaction wins.
func agreeOnProxy(ctx context.Context, in *inputs, ca keyPair, plan *resource.Plan) (aggregation.Set, error) {
	own, origin, err := in.ownProxySet(ca)
	if plan.Reason = origin; err != nil || !in.etcdCanAnswer(ctx) {
		return own, err
	}
	client, err := in.etcdClient(ctx)
	if err != nil {
		return own, err
	}
	var shared aggregation.Shared
	err = in.askEtcd(ctx, func(ctx context.Context) (err error) {
		shared, err = aggregation.Read(ctx, client)
		return err
	})
	switch {
	case err != nil:
		plan.Warn("cannot compare the proxy certificates with those in etcd: %v", err)
	case shared.Equal(own), shared.Check(time.Now().Add(renewAhead)) == nil:
		plan.Reason = "shared through etcd"
		return shared.Set, nil
	default:
		plan.Add(resource.Action{Name: "share the proxy certificates through etcd", Run: func(ctx context.Context) error {
			if err := in.askEtcd(ctx, func(ctx context.Context) error { return shared.Replace(ctx, client, own) }); err != nil {
				return fault.New(fault.EtcdConfig, "cannot share the proxy certificates: %w", err).Fix("run again, or give them in controlPlane.aggregation")
			}
			return nil
		}})
	}
	return own, nil
}

func (in *inputs) ownProxySet(ca keyPair) (set aggregation.Set, origin string, err error) {
	read := func(name string) []byte {
		content, _ := in.Host.Files.ReadFile(in.certPath(name))
		return content
	}
	set = aggregation.Set{CA: read("proxy-ca.crt"), Cert: read("proxy.crt"), Key: read("proxy.key")}
	if set.Check(time.Now().Add(renewAhead)) == nil {
		return set.Normal(), "reused from disk", nil
	}
	set, err = aggregation.Derive(ca.parsed.Leaf, ca.parsed.PrivateKey)
	return set, "derived from the CA's key", fault.Default(fault.Certificate, err)
}

// askEtcd repeats a call to an etcd that was healthy a moment ago.
func (in *inputs) askEtcd(ctx context.Context, call func(context.Context) error) error {
	return in.keepTrying(ctx, "etcd", etcdPatience, func(ctx context.Context) error {
		err := call(ctx)
		if errors.Is(err, etcd.ErrGRPCOnly) || errors.Is(err, aggregation.ErrOvertaken) || err != nil && isRefusedCertificate(err) {
			return backoff.Permanent(err)
		}
		return err
	})
}
