package cloud

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

const (
	cloudSecretName = "Secret " + cloudconfig.SecretNamespace + "/" + cloudconfig.SecretName
	// The first try holds kubelet up. The second comes when the node has joined, or could not.
	cloudSecretFirstTry  = 5 * time.Second
	cloudSecretSecondTry = 30 * time.Second
)

func (s *Steps) CloudSecret() step.Step {
	return step.Step{
		Name:     step.CloudSecret,
		Summary:  "Complete azure.json from the cluster's Secret, if that could not be read before kubelet ran",
		Needs:    []string{step.AzureJSON, step.TLSBootstrap},
		Before:   []string{step.SuccessMarker},
		Plan:     s.planCloudSecret,
		Validate: s.validateReadSecret,
	}
}

func (s *Steps) readsCloudSecret(configType string) bool {
	wanted, _ := s.WantsAzureJSON()
	provider := s.Config.CloudProvider
	return wanted && provider.ReadSecret && provider.Write != config.WriteWithoutCredentials &&
		configType != cloudconfig.TypeFile
}

func (s *Steps) validateReadSecret(found *step.Findings) {
	at, provider := config.Field{"cloudProvider", "readSecret"}, s.Config.CloudProvider
	switch {
	case !provider.ReadSecret:
	case s.CloudText(cloudconfig.KeyType) == cloudconfig.TypeFile:
		found.Warnf(at, "has no effect while cloudConfigType is file")
	case provider.Write == config.WriteWithoutCredentials:
		found.Warnf(at, "has no effect while cloudProvider.write is withoutCredentials, since the Secret holds credentials")
	}
}

// cloudSecret is the API server's answer.
type cloudSecret struct {
	exists bool
	Data   map[string][]byte `json:"data"`
}

func getCloudSecret(ctx context.Context, client *kubeapi.Client) (found cloudSecret, err error) {
	err = client.Get(ctx, "/api/v1/namespaces/"+cloudconfig.SecretNamespace+"/secrets/"+cloudconfig.SecretName, &found)
	if kubeapi.IsNotFound(err) {
		return found, nil
	}
	found.exists = err == nil
	return found, err
}

// earlyCloudSecret tries once, before kubelet starts. It is nil if that fails, whatever the cause:
// the node may need kubelet to get an identity, or an API server.
func (s *Steps) earlyCloudSecret(ctx context.Context) *cloudSecret {
	found, _ := s.earlySecret.Get(func() (*cloudSecret, error) {
		// The identity of a node that must join again may be another cluster's.
		if s.Config.Discovery != nil {
			if member, err := s.Membership(ctx); err != nil || member.Flaw != nil {
				return nil, err
			}
		}
		client, err := s.NodeClient(ctx)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, cloudSecretFirstTry)
		defer cancel()
		found, err := getCloudSecret(ctx, client)
		// A control plane's add-ons may yet bring it.
		if err != nil || !found.exists && s.IsControlPlane() {
			return nil, err
		}
		return &found, nil
	})
	return found
}

func (s *Steps) planCloudSecret(ctx context.Context) (resource.Plan, error) {
	if wanted, _ := s.WantsAzureJSON(); !wanted || !s.Config.CloudProvider.ReadSecret {
		return resource.Skip("this node does not read the Secret"), nil
	}
	configType, err := s.CloudConfigType(ctx)
	switch {
	case err != nil || !s.readsCloudSecret(configType):
		return resource.Skip("this node does not read the Secret"), err
	case s.earlyCloudSecret(ctx) != nil:
		return resource.Skip("the Secret was looked up before kubelet started"), nil
	}
	client, err := s.NodeClient(ctx)
	if err != nil {
		cause := fault.New(fault.CloudConfig, "the node has no identity to read %s with: %w", cloudSecretName, err)
		return cloudSecretOutOfReach(cause.Fix("run again once it has joined")), nil
	}
	defer client.Close()
	found, err := s.awaitCloudSecret(ctx, client)
	if s.IsControlPlane() && fault.CodeOf(err) == fault.APIServerConnect {
		return cloudSecretOutOfReach(err), nil
	}
	if err != nil {
		return resource.Plan{}, err
	}
	content, err := s.resolvedCloudContent(ctx, configType, found)
	if err != nil {
		return resource.Plan{}, err
	}
	files, err := s.cloudFiles(ctx, content)
	plan := resource.Plan{Reason: content.source, Warnings: content.warnings}
	for _, file := range files {
		file.Amends = true
		plan.Add(file)
	}
	plan.Add(resource.Service{Name: step.KubeletService, State: resource.Refreshed, Code: fault.KubeletStart})
	return plan, err
}

// cloudSecretOutOfReach fails only a run that has started kubelet. For a dry run, or under --root,
// it is to be expected.
func cloudSecretOutOfReach(cause error) resource.Plan {
	fail := func(context.Context) error { return cause }
	plan := resource.Want(resource.Check{Name: "the node can read the Secret", Run: fail})
	plan.Warn("azure.json is not final until the node has joined and read %s", cloudSecretName)
	return plan
}

func (s *Steps) awaitCloudSecret(ctx context.Context, client *kubeapi.Client) (found cloudSecret, err error) {
	ctx, cancel := context.WithTimeout(ctx, cloudSecretSecondTry)
	defer cancel()
	err = kubeapi.Retry(ctx, s.Log, func(ctx context.Context) (err error) {
		found, err = getCloudSecret(ctx, client)
		return err
	})
	if kubeapi.IsForbidden(err) {
		err = fault.New(fault.CloudConfig, "the node may not read %s", cloudSecretName).
			Fix("grant it with `agent manifests | kubectl apply -f -`")
	}
	return found, err
}

// resolvedCloudContent combines the config and the Secret as cloudConfigType says.
func (s *Steps) resolvedCloudContent(ctx context.Context, configType string, found cloudSecret) (cloudContent, error) {
	const remedy = "`agent manifests --secret | kubectl apply -f -` makes it from the config"
	if !found.exists {
		if configType == cloudconfig.TypeSecret {
			return cloudContent{}, fault.New(fault.CloudConfig, "cloudConfigType is secret, and there is no %s",
				cloudSecretName).Fix(remedy)
		}
		content, err := s.cloudContent(ctx, true, nil)
		content.source = "the config alone"
		content.warnings = append(content.warnings, "there is no "+cloudSecretName+" to merge")
		return content, err
	}
	text, hasKey := found.Data[cloudconfig.SecretKey]
	document, err := cloudconfig.Parse(text)
	if !hasKey {
		err = errors.New("the key is missing")
	}
	if err == nil {
		_, err = document.SettleCloud()
	}
	if err != nil {
		return cloudContent{}, fault.New(fault.CloudConfig, "cannot use %s in %s: %w",
			cloudconfig.SecretKey, cloudSecretName, err).
			Fix("correct it; " + remedy)
	}
	if configType != cloudconfig.TypeSecret {
		content, err := s.cloudContent(ctx, true, document)
		content.source = "merged with " + cloudSecretName
		return content, err
	}
	cloud, err := document.SettleCloud()
	return cloudContent{document: document, cloud: cloud, source: "taken from " + cloudSecretName}, err
}
