package cloud

import (
	"context"
	"strings"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

func (s *Steps) Metadata() step.Step {
	return step.Step{
		Name:    step.Metadata,
		Summary: "Learn the node's name, addresses and placement from IMDS",
		Plan:    s.planMetadata,
	}
}

func (s *Steps) planMetadata(ctx context.Context) (resource.Plan, error) {
	node, err := s.Node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	about := []string{"node " + node.Name}
	for _, ip := range node.IPs {
		about = append(about, ip.String())
	}
	if s.IMDSDisabled() {
		return resource.Skip("imds.disabled is set; %s", strings.Join(about, ", ")), nil
	}
	if node.VM.Size != "" {
		about = append(about, node.VM.Size+" in "+node.VM.Region())
	}
	plan := resource.Plan{Reason: strings.Join(about, ", ")}
	if missing := node.VM.Missing(facts.NeededFields(s.Config)); len(missing) > 0 {
		plan.Warn("the IMDS document lacks %s", strings.Join(missing, ", "))
	}
	return plan, nil
}
