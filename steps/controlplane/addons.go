package controlplane

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/controlplane/addon"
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
	var account addon.Account
	content, err := s.Host.Files.ReadFile(s.Paths.CloudConfig)
	if err == nil {
		err = json.Unmarshal(content, &account)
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
		pair, err := s.aciCertificate(plan)
		if err != nil {
			return nil, err
		}
		addons = append(addons, addon.ACIConnector(account, pair.Cert, pair.Key))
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
		plan.Add(resource.File{Path: aside, Content: template, Mode: 0o600, HandOver: true})
	case len(template) == 0:
		plan.Warn("%s has no placeholder, so it is left as it is; to have it follow the config, put its template in %s",
			path, addonTemplateDir)
		plan.Add(resource.File{Path: path, Keep: true})
		return nil
	}
	filled := resource.File{Path: path, Mode: 0o644}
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
	for _, file := range []struct {
		path  string
		edits []edit
	}{
		{s.Paths.Kubeconfig, []edit{{"<SERVERIP>", server}}},
		{s.Paths.Manifests + "/kube-apiserver.yaml", []edit{{"<advertiseAddr>", address}}},
		{s.Paths.Manifests + "/kube-addon-manager.yaml", []edit{{addonDir + "/init", addonDir}}},
		{s.Paths.Manifests + "/kube-controller-manager.yaml", []edit{
			{"<volumessl>", "- {name: ssl, hostPath: {path: /etc/ssl/certs}}"},
			{"<volumeMountssl>", "- {name: ssl, mountPath: /etc/ssl/certs, readOnly: true}"},
		}},
	} {
		before, err := s.Host.ReadIfPresent(file.path)
		if err != nil {
			return fault.Default(fault.Disk, err)
		}
		after := before
		for _, e := range file.edits {
			if !bytes.Contains(after, []byte(e.old)) || bytes.Contains(kubeletScript, []byte(e.old)) {
				continue
			}
			if e.new == "" {
				return fault.New(fault.Usage, "%s in %s stands for this node's address, which is unknown", e.old, file.path).
					Fix("set node.ips")
			}
			after = bytes.ReplaceAll(after, []byte(e.old), []byte(e.new))
		}
		if info, err := s.Host.Files.Stat(file.path); err == nil && !bytes.Equal(before, after) {
			plan.Add(resource.File{Path: file.path, Content: after, Mode: info.Mode, HandOver: true})
		}
	}
	return nil
}

// aciCertificate is the connector's own. It keeps any pair that works, the script's included.
func (s *Steps) aciCertificate(plan *resource.Plan) (pki.Pair, error) {
	certPath, keyPath := s.CertPath("aci-connector-cert.pem"), s.CertPath("aci-connector-key.pem")
	var pair pki.Pair
	pair.Cert, _ = s.Host.Files.ReadFile(certPath)
	pair.Key, _ = s.Host.Files.ReadFile(keyPath)
	if old, err := tls.X509KeyPair(pair.Cert, pair.Key); err != nil ||
		time.Now().Add(renewAhead).After(old.Leaf.NotAfter) {
		if pair, err = (pki.Server{Name: "virtualkubelet"}).Issue(time.Now()); err != nil {
			return pair, fault.Default(fault.Certificate, err)
		}
	}
	plan.Add(resource.File{Path: keyPath, Content: pair.Key, Mode: 0o600},
		resource.File{Path: certPath, Content: pair.Cert, Mode: 0o644, Show: pki.Describe})
	return pair, nil
}
