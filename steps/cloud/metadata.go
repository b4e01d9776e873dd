package cloud

import (
	"context"
	"slices"
	"strings"

	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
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
	if kubeletconfig.UsesExternalProvider(s.Config.Kubelet.Flags) {
		s.warnOfName(node, &plan)
		warnOfAddresses(node, &plan)
	}
	return plan, nil
}

// isPlain reports whether the VM is known to be in no scale set.
func isPlain(vm *metadata.Instance) bool { return vm.Name != "" && vm.VMType() == "standard" }

// warnOfName names a fault that shows late: such a node is initialised, and then no disk can be attached to it.
func (s *Steps) warnOfName(node facts.Node, plan *resource.Plan) {
	computer := strings.ToLower(node.VM.ComputerName)
	kind, expected := "computer", computer
	if isPlain(node.VM) {
		kind, expected = "resource", strings.ToLower(node.VM.Name)
	}
	if expected != "" && expected != node.Name {
		plan.Warn("the node is named %s, but Azure's cloud provider looks this VM up by its %s name, %s; "+
			"join with that as node.name", node.Name, kind, expected)
	}
	if computer != "" && computer != expected && s.CloudText(cloudconfig.KeyVMType) != "standard" {
		plan.Warn("the computer name %s is not the VM's resource name, so Azure's cloud provider finds it only under "+
			"vmType standard; state that in the whole cluster's cloud config, or create the VM with one name", computer)
	}
}

func warnOfAddresses(node facts.Node, plan *resource.Plan) {
	reported := node.VM.ListedFirst
	for _, ip := range node.IPs {
		if len(reported) > 0 && !slices.Contains(reported, ip) {
			plan.Warn("cloud-node-manager will not initialise a node at %s, since it knows only %s, from the NIC that "+
				"IMDS lists first; make that the node's address with node.ips", ip, reported)
		}
	}
}
