package cloud

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/cloud/azurecni"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

const (
	azureCNITemplate  = "/opt/cni/bin/10-azure.conflist"
	azureCNIConfig    = step.CNIConfigDir + "/10-azure.conflist"
	azureCNIAddresses = "/etc/kubernetes/interfaces.json"
)

func (s *Steps) AzureCNI() step.Step {
	return step.Step{
		Name:    "azure-cni",
		Summary: "Install Azure CNI's network config, and on Azure Stack Hub its addresses",
		Needs:   []string{step.Files},
		Before:  []string{step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planAzureCNI,
	}
}

func (s *Steps) planAzureCNI(ctx context.Context) (resource.Plan, error) {
	network := s.Config.Network
	if network.Plugin != config.PluginAzure {
		return resource.Skip("network.plugin is not azure"), nil
	}
	cloud, err := s.Cloud(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	options := azurecni.Options{
		Mode: string(network.Mode), ServiceCIDRs: network.ServiceCIDRs,
		IPv6: s.UsesIPv6(), Stack: cloud.Name == metadata.StackHubCloud,
	}
	if network.Policy == config.PolicyCalico {
		options.Mode = string(config.ModeTransparent)
	}
	conflist, err := s.azureConflist(options)
	switch {
	case errors.Is(err, host.ErrUnavailable):
		return resource.Skip("this folder has no %s", azureCNITemplate), nil
	case errors.Is(err, fs.ErrNotExist):
		return resource.Plan{}, fault.New(fault.Runtime, "there is no %s", azureCNITemplate).
			Fix("unpack Azure CNI into /opt/cni/bin in the image, or change network.plugin")
	case err != nil:
		return resource.Plan{}, fault.New(fault.Runtime, "cannot use Azure CNI's %s: %w", path.Base(azureCNIConfig), err).
			Fix("correct the file in the image")
	}
	var plan resource.Plan
	// The addresses come first: the runtime uses the plugin as soon as its config appears.
	if options.Stack && !s.listsFile(azureCNIAddresses) {
		if err := s.planStackAddresses(ctx, &plan); err != nil {
			return plan, err
		}
	}
	if !s.listsFile(azureCNIConfig) {
		whole := func(content []byte) string { return string(content) }
		plan.Add(resource.File{
			Path: azureCNIConfig, Content: conflist, Mode: 0o600, Secrecy: resource.NotSecret, Show: whole,
		})
	}
	return plan, nil
}

// listsFile reports whether the config's files provide the path.
func (s *Steps) listsFile(path string) bool {
	return slices.ContainsFunc(s.Config.Files, func(file config.File) bool { return file.Path == path })
}

func (s *Steps) azureConflist(options azurecni.Options) ([]byte, error) {
	installed, _ := s.Host.Files.ReadFile(azureCNIConfig)
	if _, err := s.Host.Find(azureCNITemplate, azureCNIConfig); err != nil {
		return nil, err
	}
	template, err := s.Host.ReadIfPresent(azureCNITemplate)
	if template != nil {
		template, err = plaintext.Decode(template)
	}
	if err != nil {
		return nil, err
	}
	return azurecni.Conflist(template, installed, options)
}

// planStackAddresses asks Resource Manager once per VM: thousands of nodes that list a resource
// group at each boot would be throttled.
func (s *Steps) planStackAddresses(ctx context.Context, plan *resource.Plan) error {
	if _, err := s.Host.Find("/sys/class/net"); errors.Is(err, host.ErrUnavailable) {
		plan.Reason = "this folder has no /sys/class/net, so " + azureCNIAddresses + " is left out"
		return nil
	}
	macs := s.macAddresses()
	content, _ := s.Host.Files.ReadFile(azureCNIAddresses)
	if !azurecni.Describes(content, macs) {
		var err error
		if content, err = s.askForAddresses(ctx, macs); err != nil {
			return err
		}
	}
	plan.Add(resource.File{Path: azureCNIAddresses, Content: content, Mode: 0o444})
	return nil
}

func (s *Steps) macAddresses() (macs []string) {
	links, _ := s.Host.Files.ReadDir("/sys/class/net")
	for _, link := range links {
		if address, err := s.Host.Files.ReadFile("/sys/class/net/" + link + "/address"); err == nil {
			macs = append(macs, strings.TrimSpace(string(address)))
		}
	}
	return macs
}

// askForAddresses signs in with azure.json's service principal, and looks for this VM's NICs.
func (s *Steps) askForAddresses(ctx context.Context, macs []string) ([]byte, error) {
	content, err := s.cloudContent(ctx, true, nil)
	if err != nil {
		return nil, err
	}
	environment, err := s.cloudEnvironment(ctx)
	if err != nil {
		return nil, err
	}
	transport, err := s.Transport(ctx)
	if err != nil {
		return nil, err
	}
	setting := content.document.Text
	login := azurecni.Login{Stamp: environment, Settings: content.document, Certificate: content.clientCert}
	if file := setting(cloudconfig.KeyCertPath); login.Certificate == nil && file != "" {
		login.Certificate, _ = s.Host.Files.ReadFile(file)
	}
	collection := path.Join("/subscriptions", setting("subscriptionId"), "resourceGroups", setting("resourceGroup"),
		"providers/Microsoft.Network/networkInterfaces")
	// A scale set's NICs are not resources of the group.
	if vm, _ := s.VM(ctx); strings.Contains(strings.ToLower(vm.ResourceID), "/virtualmachinescalesets/") {
		collection = vm.ResourceID + "/networkInterfaces"
	}
	arm, err := azurecni.Connect(ctx, login, cmp.Or(s.Config.Network.APIVersion, "2017-10-01"), transport)
	if err != nil {
		return nil, err
	}
	return arm.Interfaces(ctx, collection, macs)
}
