package join

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

func (s *Steps) Certificates() step.Step {
	return step.BeforeKubelet(step.Certificates, "Check and write the cluster's CA and the node's client certificate",
		s.planCertificates, step.Preflight)
}

func (s *Steps) planCertificates(ctx context.Context) (resource.Plan, error) {
	found, err := s.Cluster(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if len(found.CA) == 0 && s.Config.Discovery != nil {
		plan := resource.Want(resource.File{Path: s.Paths.CA, Keep: true})
		if s.Config.Cluster.APIServerCert.IsSet() {
			plan.Add(resource.File{Path: s.Paths.APIServerCert, Keep: true})
		}
		plan.Reason = "unknown: the cluster's CA"
		return plan, nil
	}
	if len(found.CA) == 0 {
		return resource.Skip("the config has no cluster.ca"), nil
	}
	p := certificatePlan{Steps: s, now: time.Now()}
	if err = p.addCA(found.CA); err == nil {
		err = p.addClient(ctx)
	}
	if err == nil {
		err = p.addAPIServer(ctx)
	}
	return p.Plan, err
}

type certificatePlan struct {
	resource.Plan
	*Steps
	now         time.Time
	authorities []*x509.Certificate
}

func (p *certificatePlan) addCA(bundle []byte) (err error) {
	field := facts.CAField
	if p.Config.Discovery != nil {
		field = config.Field{"discovery"}
	}
	if p.authorities, err = pki.ParseCertificates(bundle); err != nil {
		return p.CertificateError(field, err)
	}
	warning, err := pki.CheckBundle(p.authorities, p.now)
	p.addPublic(p.Config.Cluster.CA, p.Paths.CA, p.authorities, step.KubeletService)
	return p.judge(field, warning, err)
}

func (p *certificatePlan) addClient(ctx context.Context) error {
	credentials := p.Config.Credentials
	if !credentials.ClientCert.IsSet() && !credentials.ClientKey.IsSet() {
		return nil
	}
	client, err := p.ClientCredentials(ctx)
	if err != nil {
		return err
	}
	node, err := p.Node(ctx)
	if err != nil {
		return err
	}
	leaf := client.Chain[0]
	if want := "system:node:" + node.Name; leaf.Subject.CommonName != want &&
		!slices.Contains(leaf.Subject.Organization, "system:masters") {
		p.Warn("%s is for %q, not %q: the API server's Node authoriser will not take it for this node, "+
			"so it needs rights of its own",
			facts.ClientCertField, leaf.Subject.CommonName, want)
	}
	p.Reason = fmt.Sprintf("%q, valid until %s", leaf.Subject.CommonName, leaf.NotAfter.UTC().Format(time.DateOnly))
	p.addFile(credentials.ClientKey, resource.File{
		Path: p.Paths.ClientKey, Content: client.Key, Mode: 0o600, Restarts: []string{step.KubeletService},
	})
	p.addPublic(credentials.ClientCert, p.Paths.ClientCert, client.Chain, step.KubeletService)
	warning, err := pki.CheckChain(client.Chain, p.authorities, x509.ExtKeyUsageClientAuth, p.now)
	if rotated, found := p.SuccessorOf(leaf); found && p.serves(rotated, node.Name) {
		p.Reason = fmt.Sprintf("kubelet's own %s, valid until %s",
			rotated.Path, rotated.Pair.Leaf.NotAfter.UTC().Format(time.DateOnly))
		warning, err = fmt.Sprintf("%v; kubelet has rotated to its own, but a new VM cannot join with this one", err), nil
	}
	return p.judge(facts.ClientCertField, warning, err)
}

// serves reports whether the certificate is this node's, in this cluster.
func (p *certificatePlan) serves(rotated facts.RotatedCertificate, nodeName string) bool {
	chain, err := pki.ParseCertificates(rotated.PEM)
	if err == nil {
		_, err = pki.CheckChain(chain, p.authorities, x509.ExtKeyUsageClientAuth, p.now)
	}
	return err == nil && chain[0].Subject.CommonName == "system:node:"+nodeName
}

func (p *certificatePlan) addAPIServer(ctx context.Context) error {
	value, field := p.Config.Cluster.APIServerCert, config.Field{"cluster", "apiServerCert"}
	if !value.IsSet() {
		return nil
	}
	chain, err := p.ReadCertificates(ctx, value, field)
	if err != nil {
		return err
	}
	p.addPublic(value, p.Paths.APIServerCert, chain)
	warning, err := pki.CheckChain(chain, p.authorities, x509.ExtKeyUsageServerAuth, p.now)
	return p.judge(field, warning, err)
}

// addPublic encodes the certificates anew, so that a key that came with them is not published.
func (p *certificatePlan) addPublic(source config.Value, path string, certs []*x509.Certificate, restarts ...string) {
	p.addFile(source, resource.File{
		Path: path, Content: pki.EncodeCertificates(certs...), Mode: 0o644, Restarts: restarts, Show: pki.DescribeFully,
	})
}

// addFile leaves a file alone if it is its own source: it belongs to whoever put it there.
func (p *certificatePlan) addFile(source config.Value, file resource.File) {
	if source.File == file.Path && p.Host.Exists(file.Path) {
		file = resource.File{Path: file.Path, Keep: true}
	}
	p.Add(file)
}

func (p *certificatePlan) judge(field config.Field, warning string, err error) error {
	if warning != "" {
		p.Warn("%s: %s", field, warning)
	}
	return p.CertificateError(field, err)
}
