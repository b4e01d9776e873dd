package steps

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
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/azurecni"
	"azure-node-agent/steps/internal/cloudconfig"
)

const (
	cniConfigDir      = "/etc/cni/net.d"
	azureCNITemplate  = "/opt/cni/bin/10-azure.conflist"
	azureCNIConfig    = cniConfigDir + "/10-azure.conflist"
	azureCNIAddresses = "/etc/kubernetes/interfaces.json"
)

func azureCNIStep() step {
	return step{
		name:    "azure-cni",
		summary: "Install Azure CNI's network config, and on Azure Stack Hub its addresses",
		needs:   []string{stepFiles},
		before:  []string{stepKubelet},
		plan:    onLinux(planAzureCNI),
	}
}

func planAzureCNI(ctx context.Context, in *inputs) (resource.Plan, error) {
	network := in.Config.Network
	if network.Plugin != config.PluginAzure {
		return resource.Skip("network.plugin is not azure"), nil
	}
	cloud, err := in.cloud(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	options := azurecni.Options{
		Mode: string(network.Mode), ServiceCIDRs: network.ServiceCIDRs,
		IPv6: usesIPv6(in.Config), Stack: cloud.Name == metadata.StackHubCloud,
	}
	if network.Policy == config.PolicyCalico {
		options.Mode = string(config.ModeTransparent)
	}
	conflist, err := in.azureConflist(options)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !in.Host.Live():
		return resource.Skip("this folder has no %s", azureCNITemplate), nil
	case errors.Is(err, fs.ErrNotExist):
		return resource.Plan{}, fault.New(fault.Runtime, "there is no %s", azureCNITemplate).Fix("unpack Azure CNI into /opt/cni/bin in the image, or change network.plugin")
	case err != nil:
		return resource.Plan{}, fault.New(fault.Runtime, "cannot use Azure CNI's %s: %w", path.Base(azureCNIConfig), err).Fix("correct the file in the image")
	}
	var plan resource.Plan
	// The addresses come first: the runtime uses the plugin as soon as its config appears.
	if options.Stack && !in.listsFile(azureCNIAddresses) {
		if err := in.planStackAddresses(ctx, &plan); err != nil {
			return plan, err
		}
	}
	if !in.listsFile(azureCNIConfig) {
		plan.Add(resource.File{Path: azureCNIConfig, Content: conflist, Mode: 0o600, Show: func(content []byte) string { return string(content) }})
	}
	return plan, nil
}

// listsFile reports whether the config's files provide the path.
func (in *inputs) listsFile(path string) bool {
	return slices.ContainsFunc(in.Config.Files, func(file config.File) bool { return file.Path == path })
}

func (in *inputs) azureConflist(options azurecni.Options) ([]byte, error) {
	installed, _ := in.Host.Files.ReadFile(azureCNIConfig)
	template, err := in.Host.Files.ReadFile(azureCNITemplate)
	if err == nil {
		template, err = plaintext.Decode(template)
	}
	if err != nil && (installed == nil || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	return azurecni.Conflist(template, installed, options)
}

// planStackAddresses asks Resource Manager once per VM: thousands of nodes that list a resource
// group at each boot would be throttled.
func (in *inputs) planStackAddresses(ctx context.Context, plan *resource.Plan) error {
	macs := in.macAddresses()
	if len(macs) == 0 && !in.Host.Live() {
		plan.Reason = "this folder has no /sys/class/net, so " + azureCNIAddresses + " is left out"
		return nil
	}
	content, _ := in.Host.Files.ReadFile(azureCNIAddresses)
	if !azurecni.Describes(content, macs) {
		arm, collection, err := in.stackNetwork(ctx)
		if err != nil {
			return err
		}
		if content, err = arm.Interfaces(ctx, collection, macs); err != nil {
			return err
		}
	}
	plan.Add(resource.File{Path: azureCNIAddresses, Content: content, Mode: 0o444})
	return nil
}

func (in *inputs) macAddresses() (macs []string) {
	links, _ := in.Host.Files.ReadDir("/sys/class/net")
	for _, link := range links {
		if address, err := in.Host.Files.ReadFile("/sys/class/net/" + link + "/address"); err == nil {
			macs = append(macs, strings.TrimSpace(string(address)))
		}
	}
	return macs
}

// stackNetwork signs in with azure.json's service principal, and says where this VM's NICs are listed.
func (in *inputs) stackNetwork(ctx context.Context) (arm *azurecni.ARM, collection string, err error) {
	content, err := in.cloudContent(ctx, true, nil)
	if err != nil {
		return nil, "", err
	}
	environment, err := in.cloudEnvironment(ctx)
	if err != nil {
		return nil, "", err
	}
	transport, err := in.transport(ctx)
	if err != nil {
		return nil, "", err
	}
	setting := content.document.Text
	login := azurecni.Login{
		Environment: environment.Content, Tenant: setting("tenantId"), ClientID: setting("aadClientId"),
		Secret:      secret.New(setting(cloudconfig.KeyClientSecret)),
		Certificate: content.clientCert, CertificatePassword: secret.New(setting("aadClientCertPassword")),
	}
	if file := setting(cloudconfig.KeyCertPath); login.Certificate == nil && file != "" {
		login.Certificate, _ = in.Host.Files.ReadFile(file)
	}
	collection = path.Join("/subscriptions", setting("subscriptionId"), "resourceGroups", setting("resourceGroup"), "providers/Microsoft.Network/networkInterfaces")
	// A scale set's NICs are not resources of the group.
	if vm, _ := in.instance(ctx); strings.Contains(strings.ToLower(vm.ResourceID), "/virtualmachinescalesets/") {
		collection = vm.ResourceID + "/networkInterfaces"
	}
	arm, err = azurecni.Connect(ctx, login, cmp.Or(in.Config.Network.APIVersion, "2017-10-01"), transport)
	return arm, collection, err
}
