package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/internal/discovery"
)

const (
	defaultDiscoveryTimeout = 5 * time.Minute
	refreshTimeout          = 2 * time.Second
)

var errOffline = errors.New("--offline does not ask the cluster")

// Membership is where the node stands with the cluster that discovery names.
type Membership struct {
	Record discovery.Record
	// Cluster is the record's, at cluster.apiServer if that is set.
	Cluster  discovery.Cluster
	Identity discovery.Identity
	// Flaw is why kubelet must bootstrap, which it does with the credentials. It is nil once joined.
	Flaw        error
	Credentials discovery.Credentials
	// Unknown says that an offline run would have had to ask. There is then no record, CA or credential,
	// and the server is only the one that the config names, if any.
	Unknown bool
	// Unrefreshed is why the record's kubelet-config may not be the cluster's latest.
	Unrefreshed error
}

// hasLapsed reports whether the node has a certificate that no longer serves.
func (m Membership) hasLapsed() bool {
	return m.Flaw != nil && !errors.Is(m.Flaw, discovery.ErrNoCertificate)
}

func (m Membership) asksWithOwnCertificate() bool {
	return m.Credentials.Token.IsEmpty() && m.Identity.Holds(m.Credentials.Cert)
}

func (r *Run) Membership(ctx context.Context) (Membership, error) {
	return r.membership.Get(func() (Membership, error) {
		node, err := r.Node(ctx)
		if err != nil {
			return Membership{}, err
		}
		identity, err := r.KubeletIdentity()
		if err != nil {
			return Membership{}, err
		}
		finder, err := r.newClusterFinder(ctx)
		if err != nil {
			return Membership{}, err
		}
		content, _ := r.Host.Files.ReadFile(r.DiscoveryRecordPath())
		onDisk := Membership{Record: discovery.ParseRecord(content), Identity: identity}
		onDisk.Flaw = identity.Check(node.Name, time.Now())
		if onDisk.Flaw == nil && finder.stillNames(ctx, onDisk.Record) && identity.IsFrom(onDisk.Record.Cluster) {
			onDisk.Cluster = r.atConfiguredServer(onDisk.Record.Cluster)
			// The daemon would restart every kubelet of the cluster for one edit.
			if !r.IsUnattended(ctx) && !r.Offline {
				onDisk.Record, onDisk.Unrefreshed = r.WithLatestKubeletConfig(ctx, onDisk.Record)
			}
			return onDisk, nil
		}
		if r.Offline {
			return r.unknownMembership(), nil
		}
		return r.discover(ctx, finder, node, onDisk)
	})
}

func (g Given) unknownMembership() Membership {
	var named discovery.Cluster
	if byToken := g.Config.Discovery.BootstrapToken; byToken != nil {
		named.Server = "https://" + byToken.APIServerEndpoint
	}
	return Membership{Cluster: g.atConfiguredServer(named), Flaw: errOffline, Unknown: true}
}

type unattendedKey struct{}

// Unattended marks the context of a plan that nobody has asked for: the daemon's, or that of an earlier revision.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// IsUnattended reports whether to leave what has changed in the cluster for `agent run`.
func (g Given) IsUnattended(ctx context.Context) bool {
	return ctx.Value(unattendedKey{}) != nil
}

// WithLatestKubeletConfig asks the cluster once, as a node that has joined. With an error the record is as it was.
func (g Given) WithLatestKubeletConfig(ctx context.Context, record discovery.Record) (discovery.Record, error) {
	identity, err := g.KubeletIdentity()
	if err != nil || record.KubeletConfig == nil {
		return record, err
	}
	session, err := discovery.Connect(g.atConfiguredServer(record.Cluster), identity.Credentials())
	if err != nil {
		return record, err
	}
	defer session.Close()
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	latest, err := session.KubeletConfig(ctx)
	if latest == nil {
		return record, cmp.Or(err, errors.New("the cluster no longer shows this node its kubelet-config"))
	}
	record.KubeletConfig = latest
	return record, nil
}

func (r *Run) discover(
	ctx context.Context, finder *clusterFinder, node Node, onDisk Membership,
) (member Membership, err error) {
	if onDisk.hasLapsed() {
		r.Log.Warnf("%v; joining again", onDisk.Flaw)
	}
	if onDisk.Flaw == nil {
		inUse, _ := onDisk.Identity.Kubeconfig.Cluster()
		finder.knownCA = cmp.Or(onDisk.Record.CA, inUse.CA)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Config.Discovery.Timeout.Or(defaultDiscoveryTimeout))
	defer cancel()
	err = kubeapi.Retry(ctx, r.Log, func(ctx context.Context) (err error) {
		defer func() { finder.refused = fault.CodeOf(err) == fault.APIServerAuth }()
		member = onDisk
		if member.Record, err = finder.find(ctx); err != nil {
			return err
		}
		member.Cluster = r.atConfiguredServer(member.Record.Cluster)
		if member.Flaw == nil && !member.Identity.IsFrom(member.Cluster) {
			member.Flaw = errors.New("kubelet's client certificate is from another cluster's CA")
		}
		if member.Flaw == nil {
			member.Credentials = member.Identity.Credentials()
		} else if member.Credentials, err = finder.bootstrapCredentials(ctx, member.Cluster); err != nil {
			return err
		} else if member.asksWithOwnCertificate() && !member.Identity.IsFor(node.Name) {
			return fault.New(fault.Usage, "%s holds only that certificate, which cannot ask for another name", finder.source()).
				Fix("leave node.name out to keep the name, or join with a token")
		}
		return member.consult(ctx, node)
	})
	if err != nil && member.hasLapsed() {
		err = fmt.Errorf("%w, and the node cannot join again: %w", member.Flaw, err)
	}
	return member, fault.Default(fault.Discovery, err)
}

// consult asks the cluster all its questions at once, and completes the record.
func (m *Membership) consult(ctx context.Context, node Node) error {
	session, err := discovery.Connect(m.Cluster, m.Credentials)
	if err != nil {
		return err
	}
	defer session.Close()
	var questions errgroup.Group
	questions.Go(func() (err error) {
		m.Record.KubeletConfig, err = session.KubeletConfig(ctx)
		return err
	})
	if m.Record.FileDigest != "" {
		questions.Go(func() (err error) {
			m.Record.CA, err = session.CurrentCA(ctx, m.Record.CA)
			return err
		})
	}
	var refusal error
	if m.Flaw != nil {
		if !m.Identity.IsFor(node.Name) || !m.Identity.IsFrom(m.Cluster) {
			questions.Go(func() error { return session.CheckName(ctx, node.Name, node.VM.ProviderID()) })
		}
		refusal = session.CheckBootstrap(ctx)
	}
	if err = questions.Wait(); m.Flaw != nil && kubeapi.IsUnauthorized(err) {
		return session.Rejected(ctx)
	}
	m.Cluster.CA = m.Record.CA
	return cmp.Or(refusal, err)
}

func (g Given) atConfiguredServer(found discovery.Cluster) discovery.Cluster {
	found.Server = cmp.Or(g.Config.Cluster.APIServer, found.Server)
	return found
}

func (g Given) DiscoveryRecordPath() string {
	return g.Host.Join(g.Host.Dir(g.Paths.CloudConfig), "discovery.json")
}

// BootstrapRefusal explains a TLS bootstrap that never ended, if the cluster has turned against
// kubelet's token since discovery tried it.
func (r *Run) BootstrapRefusal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	member, err := r.Membership(ctx)
	if err != nil || member.Flaw == nil {
		return nil // With no token to ask about, the caller's own account stands.
	}
	credentials, err := member.Credentials.RunPlugin(ctx, member.Cluster)
	if err != nil {
		return err
	}
	session, err := discovery.Connect(member.Cluster, credentials)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.CheckBootstrap(ctx)
}
