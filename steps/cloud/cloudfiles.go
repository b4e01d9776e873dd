package cloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

var (
	fieldCloudEnvironment = config.Field{"cloudProvider", "environment"}
	fieldCloudClientCert  = config.Field{"cloudProvider", "clientCert"}
)

// cloudContent is azure.json and the files that it names.
type cloudContent struct {
	document   cloudconfig.Document
	cloud      metadata.Cloud
	clientCert []byte
	// source says where the keys came from, if that is not simply the config.
	source   string
	warnings []string
}

// cloudContent lays overrides over the config's keys and what IMDS knows. It reads no value that
// would not be used.
func (s *Steps) cloudContent(
	ctx context.Context, credentials bool, overrides cloudconfig.Document,
) (content cloudContent, err error) {
	vm, err := s.VM(ctx)
	if err != nil {
		return content, err
	}
	cloud, err := s.Cloud(ctx)
	if err != nil {
		return content, err
	}
	var group errgroup.Group
	if credentials && s.Config.CloudProvider.ClientCert.IsSet() {
		group.Go(func() (err error) {
			content.clientCert, err = s.cloudClientCert(ctx)
			return err
		})
	}
	content.document, err = s.cloudSettings(ctx, func(name string, setting config.CloudSetting) bool {
		return !overrides.Has(name) && (credentials || !cloudconfig.IsCredential(name, setting))
	})
	if err := cmp.Or(err, group.Wait()); err != nil {
		return content, err
	}
	if content.clientCert != nil {
		content.document.Put(cloudconfig.KeyCertPath, s.Paths.CloudClientCert)
	}
	content.document.FillFrom(vm, cloud)
	maps.Copy(content.document, overrides)
	if !credentials && !s.IMDSDisabled() && !content.document.PreferIMDS() {
		content.warnings = append(content.warnings,
			"with no credentials and useInstanceMetadata false, a provider on this node can look nothing up")
	}
	if content.clientCert != nil {
		if err := s.checkClientCert(ctx, &content); err != nil {
			return content, err
		}
	}
	content.cloud, err = content.document.SettleCloud()
	return content, fault.Default(fault.CloudConfig, err)
}

func (s *Steps) cloudClientCert(ctx context.Context) ([]byte, error) {
	content, err := s.Bytes(ctx, s.Config.CloudProvider.ClientCert, fieldCloudClientCert...)
	if err != nil {
		return nil, err
	}
	content, err = cloudconfig.ParseClientCert(content)
	return content, s.ValueError(fieldCloudClientCert, err)
}

func (s *Steps) checkClientCert(ctx context.Context, content *cloudContent) error {
	fatal, err := content.document.CheckClientCert(content.clientCert)
	if fatal {
		return s.ValueError(fieldCloudClientCert, err)
	} else if err != nil {
		content.warnings = append(content.warnings, fmt.Sprintf("%s: %v", fieldCloudClientCert, err))
	}
	isPEM := config.PKCS12(content.clientCert) == nil
	if version, err := s.KubeletVersion(ctx); isPEM && err == nil && !version.AtLeast(30) {
		content.warnings = append(content.warnings,
			fmt.Sprintf("%s is PEM, and cloud providers before 1.30 read only PKCS#12", fieldCloudClientCert))
	}
	return nil
}

// cloudEnvironment is the config's, else the one on the node. Without either it has no content.
func (s *Steps) cloudEnvironment(ctx context.Context) (cloudconfig.Environment, error) {
	value := s.Config.CloudProvider.Environment
	if !value.IsSet() {
		if !s.Host.Exists(s.Paths.CloudEnvironment) {
			return cloudconfig.Environment{}, nil
		}
		value = config.Value{File: s.Paths.CloudEnvironment}
	}
	content, err := s.Bytes(ctx, value, fieldCloudEnvironment...)
	if err != nil {
		return cloudconfig.Environment{}, err
	}
	environment, err := cloudconfig.ParseEnvironment(content)
	if err != nil {
		return environment, fault.New(fault.Usage, "%s: %s %w", fieldCloudEnvironment, value, err).
			Fix("give the stamp's azurestackcloud.json")
	}
	return environment, nil
}

// cloudConfigsRead returns which of azure.json and the in-tree file this kubelet reads.
func (s *Steps) cloudConfigsRead(ctx context.Context) ([]string, error) {
	return s.configsRead.Get(func() ([]string, error) {
		version, err := s.KubeletVersion(ctx)
		if err != nil {
			return nil, err
		}
		settings, err := kubeletconfig.Render(kubeletconfig.Input{
			Config: s.Config, Version: version, Windows: s.IsWindows(),
			Paths: kubeletconfig.Paths{CloudConfig: s.Paths.CloudConfig, InTreeCloudConfig: s.Paths.InTreeCloudConfig},
		})
		return settings.Reads, err
	})
}

// cloudFiles lists azure.json last, so that whoever finds it finds the files that it names too.
func (s *Steps) cloudFiles(ctx context.Context, content cloudContent) ([]resource.File, error) {
	read, err := s.cloudConfigsRead(ctx)
	if err != nil {
		return nil, err
	}
	restartIf := func(isRead bool) []string {
		if isRead {
			return []string{step.KubeletService}
		}
		return nil
	}
	var files []resource.File
	if content.cloud.Name == metadata.StackHubCloud {
		environment, err := s.cloudEnvironment(ctx)
		switch {
		case err != nil:
			return nil, err
		case environment.Content != nil:
			files = append(files, resource.File{
				Path: s.Paths.CloudEnvironment, Content: environment.Content, Mode: 0o644,
				Keep: !s.Config.CloudProvider.Environment.IsSet(), Restarts: restartIf(len(read) > 0),
			})
		case content.document.Text(cloudconfig.KeyARMEndpoint) == "":
			return nil, fault.New(fault.Usage, "the cloud is %s, and nothing gives its endpoints", metadata.StackHubCloud).
				Fix("set %s to the stamp's azurestackcloud.json", fieldCloudEnvironment)
		}
	}
	if content.clientCert != nil {
		files = append(files, resource.File{
			Path: s.Paths.CloudClientCert, Content: content.clientCert, Mode: 0o600, Restarts: restartIf(len(read) > 0),
		})
	}
	add := func(path string, document cloudconfig.Document) {
		files = append(files, resource.File{
			Path: path, Content: document.Encode(), Mode: 0o600,
			Show: cloudconfig.Show, Restarts: restartIf(slices.Contains(read, path)),
		})
	}
	node, err := s.Node(ctx)
	if err != nil {
		return nil, err
	}
	// What kubelet reads, and what stands for aks-engine's file, gets no default but the kind of this VM.
	document := content.document.WithVMType(node.VM.VMType())
	if slices.Contains(read, s.Paths.InTreeCloudConfig) {
		add(s.Paths.InTreeCloudConfig, document.InTree())
	}
	if !slices.Contains(read, s.Paths.CloudConfig) && s.Request.CSE == nil {
		document = content.document.WithVMType(s.clusterVMType(node))
		if !s.IMDSDisabled() && content.cloud.Name != metadata.StackHubCloud {
			document.PreferIMDS()
		}
	}
	add(s.Paths.CloudConfig, document)
	return files, nil
}

// clusterVMType is vmss, under which the provider finds VMs of every kind, unless it would not find this one.
func (s *Steps) clusterVMType(node facts.Node) string {
	computer := node.VM.ComputerName
	if computer == "" && kubeletconfig.NodeName(s.Config) == "" {
		// The host name, which from the next run on the VM's record gives as the computer name.
		computer = node.Name
	}
	if isPlain(node.VM) && !strings.EqualFold(computer, node.VM.Name) {
		return "standard"
	}
	return "vmss"
}
