package system

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
	"azure-node-agent/steps/system/trust"
)

const stepTrustedCAs = "trusted-cas"

func (s *Steps) TrustedCAs() step.Step {
	return step.Step{
		Name:    stepTrustedCAs,
		Summary: "Add the config's certificate authorities to the system's trust store",
		Needs:   []string{step.Preflight},
		Plan:    s.planTrustedCAs,
	}
}

func (s *Steps) planTrustedCAs(ctx context.Context) (resource.Plan, error) {
	certificates, err := s.ExtraCAs(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if s.Paths.RootStore != "" {
		return s.planRootStore(certificates)
	}
	store, err := trust.Find(s.Host)
	plan := resource.Skip("trustedCAs is empty")
	if len(certificates) > 0 {
		if errors.Is(err, fs.ErrNotExist) {
			return plan, fault.New(fault.TrustedCAs, "this image has no Debian- or RHEL-style trust store").
				Fix("install ca-certificates in the image")
		}
		plan = resource.Plan{Reason: fmt.Sprintf("%d in %s", len(certificates), store.Anchors)}
	}
	var names []string
	for _, certificate := range certificates {
		name, content := trust.Anchor(certificate)
		names = append(names, name)
		plan.Add(anchorFile(store.Anchors+"/"+name, content, certificate, s.outboundServices()...))
	}
	slices.Sort(names)

	// The bundle does not say which of its CAs are the agent's. This list does, and it changes only
	// after the tool has run, so a removal that a crash cut short is finished by the next run.
	list := resource.File{
		Path: s.Host.Join(s.Paths.StateDir, "trusted-cas"), Content: []byte(strings.Join(names, "\n") + "\n"), Mode: 0o600,
		Absent: len(names) == 0, Keep: s.Host.FindProgram(store.Tool) == "",
	}
	listed, _ := s.Host.Files.ReadFile(list.Path)
	earlier := append(strings.Fields(string(listed)), store.Installed(s.Host.Files)...)
	if len(names) == 0 && len(earlier) == 0 {
		return plan, nil
	}
	removes := slices.ContainsFunc(earlier, func(name string) bool { return !slices.Contains(names, name) })
	if removes || store.Lacking(s.Host.Files, certificates) != nil {
		plan.Add(resource.Action{Name: store.Tool, Run: func(ctx context.Context) error {
			return s.updateTrustStore(ctx, store, removes, certificates)
		}})
	}
	plan.Add(list)
	return plan, nil
}

func (s *Steps) updateTrustStore(
	ctx context.Context, store trust.Store, removes bool, wanted []*x509.Certificate,
) error {
	if err := host.RunTool(ctx, store.Tool, store.Args(removes)...); err != nil {
		return fault.New(fault.TrustedCAs, "%w", err).Fix("check the image's ca-certificates package, and run again")
	}
	if lacking := store.Lacking(s.Host.Files, wanted); lacking != nil {
		return fault.New(fault.TrustedCAs, "%s did not add %q to %s", store.Tool, lacking.Subject, store.Bundle).
			Fix("give only certificate authorities in trustedCAs")
	}
	return nil
}

// anchorFile shows in a diff as its authority's subject.
func anchorFile(path string, content []byte, authority *x509.Certificate, restarts ...string) resource.File {
	return resource.File{
		Path: path, Content: content, Mode: 0o644, Restarts: restarts,
		Show: func([]byte) string { return authority.Subject.String() + "\n" },
	}
}
