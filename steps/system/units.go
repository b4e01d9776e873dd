package system

import (
	"cmp"
	"context"
	"strings"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const toolTimeout = time.Minute

func (s *Steps) RPC() step.Step {
	return step.BeforeKubelet("rpc", "Run rpcbind and rpc-statd for NFS volumes", s.planRPC, step.Files).LinuxOnly()
}

func (s *Steps) planRPC(context.Context) (resource.Plan, error) {
	if !s.Config.Host.RPC {
		return resource.Skip("host.rpc is not set"), nil
	}
	units := s.installedUnits("rpcbind.service", "rpc-statd.service")
	return runUnits(units, "the image has neither rpcbind nor rpc-statd"), nil
}

func (s *Steps) DHCPv6() step.Step {
	return step.BeforeKubelet("dhcpv6", "Run the image's DHCPv6 unit", s.planDHCPv6, step.Kernel).LinuxOnly()
}

func (s *Steps) planDHCPv6(context.Context) (resource.Plan, error) {
	if !s.Config.Network.DHCPv6 {
		return resource.Skip("network.dhcpv6 is not set"), nil
	}
	units := s.installedUnits("dhcpv6.service")
	return runUnits(units, "there is no dhcpv6 unit, so the image's own network config must ask for the address"), nil
}

// installedUnits returns those of the units that the image or cloud-init brings and has not masked.
func (s *Steps) installedUnits(units ...string) (installed []string) {
	for _, unit := range units {
		if info, _ := s.Host.Files.Stat(host.UnitDir + "/" + unit); info.Link != "/dev/null" && s.Host.HasUnit(unit) {
			installed = append(installed, strings.TrimSuffix(unit, ".service"))
		}
	}
	return installed
}

// runUnits is the plan that runs these services, or is skipped for want of any.
func runUnits(names []string, whyNone string) resource.Plan {
	plan := resource.Plan{Reason: cmp.Or(strings.Join(names, ", "), whyNone), Skipped: len(names) == 0}
	for _, name := range names {
		plan.Add(resource.Service{Name: name})
	}
	return plan
}
