package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/internal/discovery"
)

const defaultDiscoveryTimeout = 5 * time.Minute

// membership is where the node stands with the cluster that discovery names.
type membership struct {
	record discovery.Record
	// cluster is the record's, at cluster.apiServer if that is set.
	cluster  discovery.Cluster
	identity discovery.Identity
	// flaw is why kubelet must bootstrap, which it does with the credentials. It is nil once joined.
	flaw        error
	credentials discovery.Credentials
}

// hasLapsed reports whether the node has a certificate that no longer serves.
func (m membership) hasLapsed() bool {
	return m.flaw != nil && !errors.Is(m.flaw, discovery.ErrNoCertificate)
}

func (in *inputs) membership(ctx context.Context) (membership, error) {
	return fact(ctx, in, "membership", func(ctx context.Context) (membership, error) {
		node, err := in.node(ctx)
		if err != nil {
			return membership{}, err
		}
		identity, err := in.kubeletIdentity()
		if err != nil {
			return membership{}, err
		}
		finder, err := newClusterFinder(ctx, in)
		if err != nil {
			return membership{}, err
		}
		content, _ := in.Host.Files.ReadFile(in.discoveryRecordPath())
		onDisk := membership{record: discovery.ParseRecord(content), identity: identity, flaw: identity.Check(node.name, time.Now())}
		if onDisk.flaw == nil && finder.stillNames(onDisk.record) && identity.IsFrom(onDisk.record.Cluster) {
			onDisk.cluster = in.atConfiguredServer(onDisk.record.Cluster)
			return onDisk, nil
		}
		return in.discover(ctx, finder, node, onDisk)
	})
}

func (in *inputs) discover(ctx context.Context, finder *clusterFinder, node node, onDisk membership) (member membership, err error) {
	if onDisk.hasLapsed() {
		in.Log.Warnf("%v; joining again", onDisk.flaw)
	}
	if onDisk.flaw == nil {
		inUse, _ := onDisk.identity.Kubeconfig.Cluster()
		finder.knownCA = cmp.Or(onDisk.record.CA, inUse.CA)
	}
	ctx, cancel := context.WithTimeout(ctx, in.Config.Discovery.Timeout.Or(defaultDiscoveryTimeout))
	defer cancel()
	err = kubeapi.Retry(ctx, in.Log, func(ctx context.Context) (err error) {
		defer func() { finder.noteOutcome(err) }()
		member = onDisk
		if member.record, err = finder.find(ctx); err != nil {
			return err
		}
		member.cluster = in.atConfiguredServer(member.record.Cluster)
		if member.flaw == nil && !member.identity.IsFrom(member.cluster) {
			member.flaw = errors.New("kubelet's client certificate is from another cluster's CA")
		}
		if member.flaw == nil {
			member.credentials = member.identity.Credentials()
		} else if member.credentials, err = finder.bootstrapCredentials(ctx); err != nil {
			return err
		}
		return member.consult(ctx, node)
	})
	if err != nil && member.hasLapsed() {
		err = fmt.Errorf("%w, and the node cannot join again: %w", member.flaw, err)
	}
	return member, fault.Default(fault.Discovery, err)
}

// consult asks the cluster all its questions at once, and completes the record.
func (m *membership) consult(ctx context.Context, node node) error {
	session, err := discovery.Connect(m.cluster, m.credentials)
	if err != nil {
		return err
	}
	defer session.Close()
	var questions errgroup.Group
	questions.Go(func() (err error) {
		m.record.KubeletConfig, err = session.KubeletConfig(ctx)
		return err
	})
	if m.record.FileDigest != "" {
		questions.Go(func() (err error) {
			m.record.CA, err = session.CurrentCA(ctx, m.record.CA)
			return err
		})
	}
	var refusal error
	if m.flaw != nil {
		if !m.identity.IsFor(node.name) || !m.identity.IsFrom(m.cluster) {
			questions.Go(func() error { return session.CheckName(ctx, node.name, node.vm.ProviderID()) })
		}
		refusal = session.CheckBootstrap(ctx)
	}
	if err = questions.Wait(); m.flaw != nil && kubeapi.IsUnauthorized(err) {
		return session.Rejected()
	}
	m.cluster.CA = m.record.CA
	return cmp.Or(refusal, err)
}

func (in *inputs) atConfiguredServer(found discovery.Cluster) discovery.Cluster {
	found.Server = cmp.Or(in.Config.Cluster.APIServer, found.Server)
	return found
}

// kubeletIdentity reads the disk on each call.
func (in *inputs) kubeletIdentity() (identity discovery.Identity, err error) {
	if identity.PEM, err = in.Host.Files.ReadFile(in.kubeletPEMPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return identity, fault.New(fault.Disk, "cannot tell whether the node has joined: %w", err).Fix("run as root")
	}
	// One that cannot be used is replaced.
	content, _ := in.Host.Files.ReadFile(in.paths.Kubeconfig)
	identity.Kubeconfig, _ = discovery.ParseKubeconfig(content, in.Host.Files.ReadFile)
	return identity, nil
}
