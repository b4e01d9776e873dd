package steps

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
	"azure-node-agent/steps/internal/addon"
)

const (
	addonDir = "/etc/kubernetes/addons"
	// Outside addonDir, all of which the add-on manager applies.
	addonTemplateDir = "/etc/kubernetes/addon-templates"
)

func addonsStep() step {
	return step{
		name:    "addons",
		summary: "Fill the placeholders in add-on and static pod manifests",
		needs:   []string{stepFiles, stepAzureJSON},
		before:  []string{stepKubelet},
		plan:    onControlPlane(planAddons),
	}
}

func planAddons(ctx context.Context, in *inputs) (plan resource.Plan, err error) {
	addons, err := in.addons(&plan)
	if err != nil {
		return plan, err
	}
	for _, a := range addons {
		if err := in.fillAddon(a, &plan); err != nil {
			return plan, err
		}
	}
	if in.Config.Kubelet.Unmanaged {
		err = in.finishManifests(ctx, &plan)
	}
	if err == nil && len(addons) == 0 && len(plan.Resources) == 0 {
		return resource.Skip("there is no placeholder to fill"), nil
	}
	return plan, err
}

func (in *inputs) addons(plan *resource.Plan) (addons []addon.Addon, err error) {
	enabled := in.Config.ControlPlane.Addons
	if !enabled.ClusterAutoscaler && !enabled.ACIConnector && !enabled.AzurePolicy {
		return nil, nil
	}
	// The file, not the config: it has IMDS's values, and no credential that is to stay off the disk.
	var account addon.Account
	content, err := in.Host.Files.ReadFile(in.paths.CloudConfig)
	if err == nil {
		err = json.Unmarshal(content, &account)
	}
	if err != nil {
		return nil, fault.New(fault.CloudConfig, "add-ons take their values from azure.json: %w", err).Fix("check cloudProvider.write")
	}
	if enabled.ClusterAutoscaler {
		addons = append(addons, addon.ClusterAutoscaler(account))
	}
	if enabled.AzurePolicy {
		addons = append(addons, addon.AzurePolicy(account))
	}
	if enabled.ACIConnector {
		pair, err := in.aciCertificate(plan)
		if err != nil {
			return nil, err
		}
		addons = append(addons, addon.ACIConnector(account, pair.Cert, pair.Key))
	}
	return addons, nil
}

// fillAddon keeps the template aside, so that a later run can fill it with new values.
func (in *inputs) fillAddon(a addon.Addon, plan *resource.Plan) error {
	i := slices.IndexFunc(a.Files, func(name string) bool {
		return in.Host.Exists(addonDir+"/"+name) || in.Host.Exists(addonTemplateDir+"/"+name)
	})
	if i < 0 {
		return fault.New(fault.FileWait, "%s is in neither %s nor %s", a.Files[0], addonDir, addonTemplateDir).
			Fix("put it there, or turn the add-on off in controlPlane.addons")
	}
	path, aside := addonDir+"/"+a.Files[i], addonTemplateDir+"/"+a.Files[i]
	current, currentErr := in.readIfPresent(path)
	template, err := in.readIfPresent(aside)
	switch err = errors.Join(currentErr, err); {
	case err != nil:
		return fault.Default(fault.Disk, err)
	case a.IsTemplate(current) && !bytes.Equal(current, template):
		template = current
		plan.Add(resource.File{Path: aside, Content: template, Mode: 0o600, HandOver: true})
	case len(template) == 0:
		plan.Warn("%s has no placeholder, so it is left as it is; to have it follow the config, put its template in %s", path, addonTemplateDir)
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
func (in *inputs) finishManifests(ctx context.Context, plan *resource.Plan) error {
	node, err := in.node(ctx)
	if err != nil {
		return err
	}
	var address, server string
	if len(node.ips) > 0 {
		address, server = node.ips[0].String(), apiServerAt(node.ips[0])
	}
	kubeletScript, _ := in.Host.Files.ReadFile("/opt/azure/containers/kubelet.sh")
	type edit struct{ old, new string }
	for _, file := range []struct {
		path  string
		edits []edit
	}{
		{in.paths.Kubeconfig, []edit{{"<SERVERIP>", server}}},
		{in.paths.Manifests + "/kube-apiserver.yaml", []edit{{"<advertiseAddr>", address}}},
		{in.paths.Manifests + "/kube-addon-manager.yaml", []edit{{addonDir + "/init", addonDir}}},
		{in.paths.Manifests + "/kube-controller-manager.yaml", []edit{
			{"<volumessl>", "- {name: ssl, hostPath: {path: /etc/ssl/certs}}"},
			{"<volumeMountssl>", "- {name: ssl, mountPath: /etc/ssl/certs, readOnly: true}"},
		}},
	} {
		before, err := in.readIfPresent(file.path)
		if err != nil {
			return fault.Default(fault.Disk, err)
		}
		after := before
		for _, e := range file.edits {
			if !bytes.Contains(after, []byte(e.old)) || bytes.Contains(kubeletScript, []byte(e.old)) {
				continue
			}
			if e.new == "" {
				return fault.New(fault.Usage, "%s in %s stands for this node's address, which is unknown", e.old, file.path).Fix("set node.ips")
			}
			after = bytes.ReplaceAll(after, []byte(e.old), []byte(e.new))
		}
		if info, err := in.Host.Files.Stat(file.path); err == nil && !bytes.Equal(before, after) {
			plan.Add(resource.File{Path: file.path, Content: after, Mode: info.Mode, HandOver: true})
		}
	}
	return nil
}

// aciCertificate is the connector's own. It keeps any pair that works, the script's included.
func (in *inputs) aciCertificate(plan *resource.Plan) (pki.Pair, error) {
	certPath, keyPath := in.certPath("aci-connector-cert.pem"), in.certPath("aci-connector-key.pem")
	var pair pki.Pair
	pair.Cert, _ = in.Host.Files.ReadFile(certPath)
	pair.Key, _ = in.Host.Files.ReadFile(keyPath)
	if old, err := tls.X509KeyPair(pair.Cert, pair.Key); err != nil || time.Now().Add(renewAhead).After(old.Leaf.NotAfter) {
		if pair, err = (pki.Server{Name: "virtualkubelet"}).Issue(time.Now()); err != nil {
			return pair, fault.Default(fault.Certificate, err)
		}
	}
	plan.Add(resource.File{Path: keyPath, Content: pair.Key, Mode: 0o600}, resource.File{Path: certPath, Content: pair.Cert, Mode: 0o644, Show: pki.Describe})
	return pair, nil
}
