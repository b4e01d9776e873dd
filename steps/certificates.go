package steps

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
)

func caField() config.Field         { return config.Field{"cluster", "ca"} }
func clientCertField() config.Field { return config.Field{"credentials", "clientCert"} }
func clientKeyField() config.Field  { return config.Field{"credentials", "clientKey"} }

func certificatesStep() step {
	return step{
		name:    stepCertificates,
		summary: "Check and write the cluster's CA and the node's client certificate",
		needs:   []string{stepPreflight},
		before:  []string{stepKubelet},
		plan:    planCertificates,
	}
}

func planCertificates(ctx context.Context, in *inputs) (resource.Plan, error) {
	found, err := in.cluster(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if len(found.ca) == 0 {
		return resource.Skip("the config has no cluster.ca"), nil
	}
	p := certificatePlan{in: in, now: time.Now()}
	for _, add := range []func() error{
		func() error { return p.addCA(found.ca) },
		func() error { return p.addClient(ctx) },
		func() error { return p.addAPIServer(ctx) },
	} {
		if err := add(); err != nil {
			return resource.Plan{}, err
		}
	}
	return p.Plan, nil
}

type certificatePlan struct {
	resource.Plan
	in          *inputs
	now         time.Time
	authorities []*x509.Certificate
}

func (p *certificatePlan) addCA(bundle []byte) (err error) {
	field := caField()
	if p.in.Config.Discovery != nil {
		field = config.Field{"discovery"}
	}
	if p.authorities, err = pki.ParseCertificates(bundle); err != nil {
		return p.in.certificateError(field, err)
	}
	warning, err := pki.CheckBundle(p.authorities, p.now)
	p.addPublic(p.in.Config.Cluster.CA, p.in.paths.CA, p.authorities, kubeletService)
	return p.judge(field, warning, err)
}

func (p *certificatePlan) addClient(ctx context.Context) error {
	credentials := p.in.Config.Credentials
	if !credentials.ClientCert.IsSet() && !credentials.ClientKey.IsSet() {
		return nil
	}
	client, err := p.in.clientCredentials(ctx)
	if err != nil {
		return err
	}
	node, err := p.in.node(ctx)
	if err != nil {
		return err
	}
	leaf := client.chain[0]
	if want := "system:node:" + node.name; leaf.Subject.CommonName != want && !slices.Contains(leaf.Subject.Organization, "system:masters") {
		p.Warn("%s is for %q, not %q: the API server's Node authoriser will not take it for this node, so it needs rights of its own",
			clientCertField(), leaf.Subject.CommonName, want)
	}
	p.Reason = fmt.Sprintf("%q, valid until %s", leaf.Subject.CommonName, leaf.NotAfter.UTC().Format(time.DateOnly))
	p.addFile(credentials.ClientKey, resource.File{Path: p.in.paths.ClientKey, Content: client.key, Mode: 0o600, Restarts: []string{kubeletService}})
	p.addPublic(credentials.ClientCert, p.in.paths.ClientCert, client.chain, kubeletService)
	warning, err := pki.CheckChain(client.chain, p.authorities, x509.ExtKeyUsageClientAuth, p.now)
	if rotated, found := p.in.successorOf(leaf); found && p.serves(rotated, node.name) {
		p.Reason = fmt.Sprintf("kubelet's own %s, valid until %s", rotated.path, rotated.pair.Leaf.NotAfter.UTC().Format(time.DateOnly))
		warning, err = fmt.Sprintf("%v; kubelet has rotated to its own, but a new VM cannot join with this one", err), nil
	}
	return p.judge(clientCertField(), warning, err)
}

// serves reports whether the certificate is this node's, in this cluster.
func (p *certificatePlan) serves(rotated rotatedCertificate, nodeName string) bool {
	chain, err := pki.ParseCertificates(rotated.pem)
	if err == nil {
		_, err = pki.CheckChain(chain, p.authorities, x509.ExtKeyUsageClientAuth, p.now)
	}
	return err == nil && chain[0].Subject.CommonName == "system:node:"+nodeName
}

func (p *certificatePlan) addAPIServer(ctx context.Context) error {
	value, field := p.in.Config.Cluster.APIServerCert, config.Field{"cluster", "apiServerCert"}
	if !value.IsSet() {
		return nil
	}
	chain, err := p.in.certificates(ctx, value, field)
	if err != nil {
		return err
	}
	p.addPublic(value, p.in.paths.APIServerCert, chain)
	warning, err := pki.CheckChain(chain, p.authorities, x509.ExtKeyUsageServerAuth, p.now)
	return p.judge(field, warning, err)
}

// addPublic encodes the certificates anew, so that a key that came with them is not published.
func (p *certificatePlan) addPublic(source config.Value, path string, certs []*x509.Certificate, restarts ...string) {
	p.addFile(source, resource.File{Path: path, Content: pki.EncodeCertificates(certs...), Mode: 0o644, Restarts: restarts, Show: pki.DescribeFully})
}

// addFile leaves a file alone if it is its own source: it belongs to whoever put it there.
func (p *certificatePlan) addFile(source config.Value, file resource.File) {
	if source.File == file.Path && p.in.Host.Exists(file.Path) {
		file = resource.File{Path: file.Path, Keep: true}
	}
	p.Add(file)
}

func (p *certificatePlan) judge(field config.Field, warning string, err error) error {
	if warning != "" {
		p.Warn("%s: %s", field, warning)
	}
	return p.in.certificateError(field, err)
}

// clientCredentials is a ready client certificate, and the key that has been found to match it.
type clientCredentials struct {
	chain []*x509.Certificate
	key   []byte
}

func (in *inputs) clientCredentials(ctx context.Context) (clientCredentials, error) {
	return fact(ctx, in, "client credentials", func(ctx context.Context) (client clientCredentials, err error) {
		given := in.Config.Credentials
		if !given.ClientCert.IsSet() || !given.ClientKey.IsSet() {
			return client, in.configError(config.Field{"credentials"}, "needs both clientCert and clientKey")
		}
		if client.chain, err = in.certificates(ctx, given.ClientCert, clientCertField()); err != nil {
			return client, err
		}
		if client.key, err = in.pem(ctx, given.ClientKey, clientKeyField()...); err != nil {
			return client, err
		}
		key, err := pki.ParseKey(client.key)
		if err == nil && !pki.KeyMatches(client.chain[0], key) {
			err = fmt.Errorf("is not the key of %s (%q)", clientCertField(), client.chain[0].Subject.String())
		}
		return client, in.certificateError(clientKeyField(), err)
	})
}

// certificates reads a value that holds one certificate or more.
func (in *inputs) certificates(ctx context.Context, value config.Value, field config.Field) ([]*x509.Certificate, error) {
	content, err := in.pem(ctx, value, field...)
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCertificates(content)
	return certs, in.certificateError(field, err)
}

// certificateError names the field that holds a bad certificate or key. It returns nil for nil.
func (in *inputs) certificateError(field config.Field, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.CodeOf(err) == fault.Clock:
		return fault.New(fault.Clock, "%s: %w", field, err).
			Fix("check this machine's time synchronisation; if the clock is right, replace %s", in.placeOf(field))
	}
	return fault.New(fault.Certificate, "%s: %w", field, err).Fix("replace %s", in.placeOf(field))
}
