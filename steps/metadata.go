package steps

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/kubelet"
)

func metadataStep() step {
	return step{
		name:    stepMetadata,
		summary: "Learn the node's name, addresses and placement from IMDS",
		plan:    planMetadata,
	}
}

func planMetadata(ctx context.Context, in *inputs) (resource.Plan, error) {
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	about := []string{"node " + node.name}
	for _, ip := range node.ips {
		about = append(about, ip.String())
	}
	if in.imdsDisabled() {
		return resource.Skip("imds.disabled is set; %s", strings.Join(about, ", ")), nil
	}
	if node.vm.Size != "" {
		about = append(about, node.vm.Size+" in "+node.vm.Region())
	}
	plan := resource.Plan{Reason: strings.Join(about, ", ")}
	if missing := node.vm.Missing(neededFields(in.Config)); len(missing) > 0 {
		plan.Warn("the IMDS document lacks %s", strings.Join(missing, ", "))
	}
	return plan, nil
}

// node is who this machine is in the cluster.
type node struct {
	name string
	// ips is empty if neither the config nor IMDS gives one; kubelet then chooses.
	ips []netip.Addr
	vm  *metadata.Instance
}

func (in *inputs) node(ctx context.Context) (node, error) {
	return fact(ctx, in, "node", func(ctx context.Context) (n node, err error) {
		if n.vm, err = in.instance(ctx); err != nil {
			return n, err
		}
		if n.name, err = nodeName(in.Config, n.vm); err != nil {
			return n, err
		}
		n.ips, err = nodeIPs(in.Config, n.vm)
		return n, err
	})
}

func (in *inputs) imdsDisabled() bool { return in.Config.IMDS.Disabled && in.Instance == nil }

// instance is never nil without an error: with IMDS disabled it is empty.
func (in *inputs) instance(ctx context.Context) (*metadata.Instance, error) {
	return fact(ctx, in, "instance", func(ctx context.Context) (*metadata.Instance, error) {
		switch {
		case in.Instance != nil:
			return in.Instance, nil
		case in.imdsDisabled():
			return &metadata.Instance{}, nil
		}
		return FetchInstance(ctx, in.Config, in.Log)
	})
}

// FetchInstance asks IMDS about this VM, and waits for the fields that cfg does not replace.
func FetchInstance(ctx context.Context, cfg *config.NodeConfig, log logrus.FieldLogger) (*metadata.Instance, error) {
	if err := requireAzure(cfg); err != nil {
		return nil, err
	}
	client, err := metadata.NewClient(metadata.Options{
		Endpoint: cfg.IMDS.Endpoint,
		Timeout:  time.Duration(cfg.IMDS.Timeout),
		Need:     neededFields(cfg),
		OnRetry:  logRetry(log),
	})
	if err != nil {
		return nil, fault.Default(fault.Usage, err)
	}
	instance, err := client.Instance(ctx)
	return instance, fault.Default(fault.IMDS, err)
}

// requireAzure keeps requests from Azure's address on a machine where anything might answer.
// It asks the machine that would send them, whatever folder the files go to.
func requireAzure(cfg *config.NodeConfig) error {
	if cfg.IMDS.Endpoint != "" || metadata.OnAzure(os.ReadFile) {
		return nil
	}
	return fault.New(fault.IMDS, "this machine is not an Azure VM, so it has no IMDS").
		Fix("pass --imds-file, or set imds.endpoint or imds.disabled in the config")
}

func logRetry(log logrus.FieldLogger) func(error, time.Duration) {
	return func(err error, wait time.Duration) {
		log.Warnf("%v; trying again in %s", err, wait.Round(time.Millisecond))
	}
}

func neededFields(cfg *config.NodeConfig) metadata.Need {
	need := metadata.NeedAll
	if kubelet.NodeName(cfg) != "" {
		need &^= metadata.NeedName
	}
	if len(kubelet.NodeIPs(cfg)) > 0 {
		need &^= metadata.NeedAddresses
	}
	return need
}

func nodeName(cfg *config.NodeConfig, vm *metadata.Instance) (string, error) {
	name, source := kubelet.NodeName(cfg), "the config"
	if name == "" {
		name, source = vm.ComputerName, "IMDS"
	}
	if name == "" {
		hostName, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("cannot read the host name: %w", err)
		}
		name, source = hostName, "the host name"
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fault.New(fault.Usage, "%q, from %s, is not a valid node name", name, source).
			Fix("set node.name to letters, digits, '-' and '.'")
	}
	return name, nil
}

func nodeIPs(cfg *config.NodeConfig, vm *metadata.Instance) ([]netip.Addr, error) {
	if ips := kubelet.NodeIPs(cfg); len(ips) > 0 {
		return ips, nil
	}
	ipv4, ipv6 := vm.PrimaryAddresses(nil)
	switch {
	case !ipv4.IsValid() && !ipv6.IsValid():
		return nil, nil
	case len(cfg.Node.IPFamilies) == 0 && ipv4.IsValid():
		return []netip.Addr{ipv4}, nil
	case len(cfg.Node.IPFamilies) == 0:
		return []netip.Addr{ipv6}, nil
	}
	var ips []netip.Addr
	for _, family := range cfg.Node.IPFamilies {
		ip := ipv4
		if family == config.IPv6 {
			ip = ipv6
		}
		if !ip.IsValid() {
			return nil, fault.New(fault.IMDS, "the primary NIC has no %s address", family).
				Fix("give it one, or change node.ipFamilies in %s", cfg.Where(config.Field{"node", "ipFamilies"}))
		}
		ips = append(ips, ip)
	}
	return ips, nil
}
