package controlplane

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/controlplane/addon"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

const (
	addonDir = "/etc/kubernetes/addons"
	// Outside addonDir, all of which the add-on manager applies.
	addonTemplateDir = "/etc/kubernetes/addon-templates"
)

func (s *Steps) Addons() step.Step {
	return step.Step{
		Name:    "addons",
		Summary: "Fill the placeholders in add-on and static pod manifests",
		Needs:   []string{step.Files, step.AzureJSON},
		Before:  []string{step.Kubelet},
		Only:    step.OnControlPlane,
		Plan:    s.planAddons,
	}
}

func (s *Steps) planAddons(ctx context.Context) (plan resource.Plan, err error) {
	addons, err := s.addons(&plan)
	if err != nil {
		return plan, err
	}
	for _, a := range addons {
		if err := s.fillAddon(a, &plan); err != nil {
			return plan, err
		}
	}
	if s.Config.Kubelet.Unmanaged {
		err = s.finishManifests(ctx, &plan)
	}
	if err == nil && len(addons) == 0 && len(plan.Resources) == 0 {
		return resource.Skip("there is no placeholder to fill"), nil
	}
	return plan, err
}

func (s *Steps) addons(plan *resource.Plan) (addons []addon.Addon, err error) {
	enabled := s.Config.ControlPlane.Addons
	if !enabled.ClusterAutoscaler && !enabled.ACIConnector && !enabled.AzurePolicy {
		return nil, nil
	}
	// The file, not the config: it has IMDS's values, and no credential that is to stay off the disk.
	var account cloudconfig.Document
	content, err := s.Host.Files.ReadFile(s.Paths.CloudConfig)
	if err == nil {
		account, err = cloudconfig.Parse(content)
	}
	if err != nil {
		return nil, fault.New(fault.CloudConfig, "add-ons take their values from azure.json: %w", err).
			Fix("check cloudProvider.write")
	}
	if enabled.ClusterAutoscaler {
		addons = append(addons, addon.ClusterAutoscaler(account))
	}
	if enabled.AzurePolicy {
		addons = append(addons, addon.AzurePolicy(account))
	}
	if enabled.ACIConnector {
		connector, err := s.aciConnector(account, plan)
		return append(addons, connector), err
	}
	return addons, nil
}

// fillAddon keeps the template aside, so that a later run can fill it with new values.
func (s *Steps) fillAddon(a addon.Addon, plan *resource.Plan) error {
	i := slices.IndexFunc(a.Files, func(name string) bool {
		return s.Host.Exists(addonDir+"/"+name) || s.Host.Exists(addonTemplateDir+"/"+name)
	})
	if i < 0 {
		return fault.New(fault.FileWait, "%s is in neither %s nor %s", a.Files[0], addonDir, addonTemplateDir).
			Fix("put it there, or turn the add-on off in controlPlane.addons")
	}
	path, aside := addonDir+"/"+a.Files[i], addonTemplateDir+"/"+a.Files[i]
	current, currentErr := s.Host.ReadIfPresent(path)
	template, err := s.Host.ReadIfPresent(aside)
	switch err = errors.Join(currentErr, err); {
	case err != nil:
		return fault.Default(fault.Disk, err)
	case a.IsTemplate(current) && !bytes.Equal(current, template):
		template = current
		// It counts as secret, since its author may have filled in some of it.
		plan.Add(resource.File{Path: aside, Content: template, Mode: 0o600, HandOver: true})
	case len(template) == 0:
		plan.Warn("%s has no placeholder, so it is left as it is; to have it follow the config, put its template in %s",
			path, addonTemplateDir)
		plan.Add(resource.File{Path: path, Keep: true})
		return nil
	}
	filled := resource.File{Path: path, Mode: 0o644, Generated: a.Generated}
	if a.Secret {
		filled.Mode = 0o600
	}
	if filled.Content, err = a.Fill(template); err != nil {
		return fault.New(fault.CloudConfig, "%s: %w", path, err).Fix("set that key in cloudProvider.config")
	}
	plan.Add(filled)
	return nil
}

// finishManifests makes the one-time edits that aks-engine leaves to its script. The files stay the
// operator's, and a placeholder that their kubelet.sh fills is left to it.
func (s *Steps) finishManifests(ctx context.Context, plan *resource.Plan) error {
	node, err := s.Node(ctx)
	if err != nil {
		return err
	}
	var address, server string
	if len(node.IPs) > 0 {
		address, server = node.IPs[0].String(), apiServerAt(node.IPs[0])
	}
	kubeletScript, _ := s.Host.Files.ReadFile("/opt/azure/containers/kubelet.sh")
	type edit struct{ old, new string }
	manifest := func(name string) resource.File { return resource.File{Path: s.Paths.Manifests + "/" + name} }
	// A kubeconfig may embed a key, whoever may read it.
	kubeconfig := resource.File{Path: s.Paths.Kubeconfig, Secrecy: resource.Secret, Show: step.OutlineKubeconfig}
	for _, file := range []struct {
		resource.File
		edits []edit
	}{
		{kubeconfig, []edit{{"<SERVERIP>", server}}},
		{manifest("kube-apiserver.yaml"), []edit{{"<advertiseAddr>", address}}},
		{manifest("kube-addon-manager.yaml"), []edit{{addonDir + "/init", addonDir}}},
		{manifest("kube-controller-manager.yaml"), []edit{
			{"<volumessl>", "- {name: ssl, hostPath: {path: /etc/ssl/certs}}"},
			{"<volumeMountssl>", "- {name: ssl, mountPath: /etc/ssl/certs, readOnly: true}"},
		}},
	} {
		before, err := s.Host.ReadIfPresent(file.Path)
		if err != nil {
			return fault.Default(fault.Disk, err)
		}
		after := before
		for _, e := range file.edits {
			if !bytes.Contains(after, []byte(e.old)) || bytes.Contains(kubeletScript, []byte(e.old)) {
				continue
			}
			if e.new == "" {
				return fault.New(fault.Usage, "%s in %s stands for this node's address, which is unknown", e.old, file.Path).
					Fix("set node.ips")
			}
			after = bytes.ReplaceAll(after, []byte(e.old), []byte(e.new))
		}
		if info, err := s.Host.Files.Stat(file.Path); err == nil && !bytes.Equal(before, after) {
			file.Content, file.Mode, file.HandOver = after, info.Mode, true
			plan.Add(file.File)
		}
	}
	return nil
}

// aciConnector adds the connector's own certificate. It keeps any pair that works, the script's included.
func (s *Steps) aciConnector(account cloudconfig.Document, plan *resource.Plan) (addon.Addon, error) {
	const certName, keyName = "aci-connector-cert.pem", "aci-connector-key.pem"
	pair := pki.Pair{Cert: s.readFromCertDir(certName), Key: s.readFromCertDir(keyName)}
	old, err := tls.X509KeyPair(pair.Cert, pair.Key)
	isNew := err != nil || time.Now().Add(renewAhead).After(old.Leaf.NotAfter)
	if isNew {
		pair, err = pki.Server{Name: "virtualkubelet"}.Issue(time.Now())
	}
	plan.Add(resource.File{Path: s.CertPath(keyName), Content: pair.Key, Mode: 0o600, Generated: isNew},
		resource.File{Path: s.CertPath(certName), Content: pair.Cert, Mode: 0o644, Generated: isNew, Show: pki.Describe})
	connector := addon.ACIConnector(account, pair.Cert, pair.Key)
	connector.Generated = isNew
	return connector, fault.Default(fault.Certificate, err)
}
