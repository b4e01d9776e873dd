package facts

import (
	"context"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/discovery"
)

// entraCredentials asks IMDS once for all attempts, since it would only hand out the same token again.
func (f *clusterFinder) entraCredentials(ctx context.Context) (discovery.Credentials, error) {
	const margin = 5 * time.Minute
	if claims := f.entra.Claims; claims != nil && time.Until(time.Unix(claims.Expires, 0)) > margin {
		return f.entra, nil
	}
	cfg := f.run.Config
	if RequireAzure(cfg) != nil {
		return f.entra, fault.New(fault.IMDS, "this machine is not an Azure VM, so it has no managed identity").
			Fix("add --offline to plan without joining, or set imds.endpoint")
	}
	client, err := metadata.NewClient(metadata.Options{
		Endpoint: cfg.IMDS.Endpoint, Timeout: time.Duration(cfg.IMDS.Timeout), OnRetry: logRetry(f.run.Log),
	})
	if err != nil {
		return f.entra, fault.Default(fault.Usage, err)
	}
	if f.entra.Token, err = client.Token(ctx, f.ManagedIdentity.Audience, f.ManagedIdentity.Identity); err != nil {
		return f.entra, err
	}
	if f.entra.Claims, err = discovery.ParseClaims(f.entra.Token); err != nil {
		err = fault.New(fault.IMDS, "cannot use the token from IMDS: %w", err).Fix("check that imds.endpoint is Azure's IMDS")
	}
	return f.entra, err
}
