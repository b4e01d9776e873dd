package steps

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/trust"
)

const stepTrustedCAs = "trusted-cas"

func trustedCAsStep() step {
	return step{
		name:    stepTrustedCAs,
		summary: "Add the config's certificate authorities to the system's trust store",
		needs:   []string{stepPreflight},
		plan:    planTrustedCAs,
	}
}

func planTrustedCAs(ctx context.Context, in *inputs) (resource.Plan, error) {
	certificates, err := in.trustedCAs(ctx, anyValue)
	if err != nil {
		return resource.Plan{}, err
	}
	if in.paths.RootStore != "" {
		return planRootStore(in, certificates)
	}
	store, found := trust.Find(in.Host)
	plan := resource.Skip("trustedCAs is empty")
	if len(certificates) > 0 {
		if !found && in.Host.Live() {
			return plan, fault.New(fault.TrustedCAs, "this image has no Debian- or RHEL-style trust store").Fix("install ca-certificates in the image")
		}
		plan = resource.Plan{Reason: fmt.Sprintf("%d in %s", len(certificates), store.Anchors)}
	}
	var names []string
	for _, certificate := range certificates {
		name, content := trust.Anchor(certificate)
		names = append(names, name)
		plan.Add(anchorFile(store.Anchors+"/"+name, content, certificate, in.outboundServices()...))
	}
	slices.Sort(names)

	// The bundle does not say which of its CAs are the agent's. This list does, and it changes only
	// after the tool has run, so a removal that a crash cut short is finished by the next run.
	list := resource.File{
		Path: in.Host.Join(in.paths.StateDir, "trusted-cas"), Content: []byte(strings.Join(names, "\n") + "\n"), Mode: 0o600,
		Absent: len(names) == 0, Keep: !in.Host.Live(),
	}
	listed, _ := in.Host.Files.ReadFile(list.Path)
	earlier := append(strings.Fields(string(listed)), store.Installed(in.Host.Files)...)
	if len(names) == 0 && len(earlier) == 0 {
		return plan, nil
	}
	removes := slices.ContainsFunc(earlier, func(name string) bool { return !slices.Contains(names, name) })
	if removes || store.Lacking(in.Host.Files, certificates) != nil {
		plan.Add(resource.Action{Name: store.Tool, Run: func(ctx context.Context) error {
			return updateTrustStore(ctx, in, store, removes, certificates)
		}})
	}
	plan.Add(list)
	return plan, nil
}

func updateTrustStore(ctx context.Context, in *inputs, store trust.Store, removes bool, wanted []*x509.Certificate) error {
	if err := host.RunTool(ctx, store.Tool, store.Args(removes)...); err != nil {
		return fault.New(fault.TrustedCAs, "%w", err).Fix("check the image's ca-certificates package, and run again")
	}
	if lacking := store.Lacking(in.Host.Files, wanted); lacking != nil {
		return fault.New(fault.TrustedCAs, "%s did not add %q to %s", store.Tool, lacking.Subject, store.Bundle).
			Fix("give only certificate authorities in trustedCAs")
	}
	return nil
}

// trustedCAs returns every certificate of every bundle, once.
func (in *inputs) trustedCAs(ctx context.Context, usable func(config.Value) bool) ([]*x509.Certificate, error) {
	bundles := make([][]*x509.Certificate, len(in.Config.TrustedCAs))
	var group errgroup.Group
	for i, value := range in.Config.TrustedCAs {
		if !usable(value) {
			continue
		}
		group.Go(func() error {
			field := config.Field{"trustedCAs"}.Index(i)
			content, err := in.pem(ctx, value, field...)
			if err != nil {
				return err
			}
			bundles[i], err = trust.ParseBundle(content)
			return in.valueError(field, err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var distinct []*x509.Certificate
	for _, certificate := range slices.Concat(bundles...) {
		if !slices.ContainsFunc(distinct, certificate.Equal) {
			distinct = append(distinct, certificate)
		}
	}
	return distinct, nil
}

// anchorFile shows in a diff as its authority's subject.
func anchorFile(path string, content []byte, authority *x509.Certificate, restarts ...string) resource.File {
	return resource.File{
		Path: path, Content: content, Mode: 0o644, Restarts: restarts,
		Show: func([]byte) string { return authority.Subject.String() + "\n" },
	}
}
