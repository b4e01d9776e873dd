package facts

import (
	"cmp"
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
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Node is who this machine is in the cluster.
type Node struct {
	Name string
	// IPs is empty if neither the config nor IMDS gives one; kubelet then chooses.
	IPs []netip.Addr
	VM  *metadata.Instance
	// hostName is set if the name comes from there.
	hostName string
}

func (r *Run) Node(ctx context.Context) (Node, error) {
	return r.node.Get(func() (n Node, err error) {
		if n.VM, err = r.VM(ctx); err != nil {
			return n, err
		}
		if r.Takeover != nil && r.Config.Discovery != nil && kubeletconfig.NodeName(r.Config) == "" {
			n.Name = r.Takeover.Name
		} else if err = n.chooseName(r.Config, r.takesHostName()); err != nil {
			return n, err
		}
		n.IPs, err = nodeIPs(r.Config, n.VM)
		return n, err
	})
}

func (g Given) IMDSDisabled() bool { return g.Config.IMDS.Disabled && g.Instance == nil }

// VM is never nil without an error: with IMDS disabled it is empty.
func (r *Run) VM(ctx context.Context) (*metadata.Instance, error) {
	return r.vm.Get(func() (*metadata.Instance, error) {
		switch {
		case r.Instance != nil:
			return r.withRecord(r.Instance)
		case r.IMDSDisabled():
			return &metadata.Instance{}, nil
		}
		vm, err := FetchInstance(ctx, r.Config, r.Log)
		if err != nil {
			return nil, err
		}
		return r.withRecord(vm)
	})
}

// FetchInstance asks IMDS about this VM, and waits for the fields that cfg does not replace.
func FetchInstance(ctx context.Context, cfg *config.NodeConfig, log logrus.FieldLogger) (*metadata.Instance, error) {
	if err := RequireAzure(cfg); err != nil {
		return nil, err
	}
	client, err := metadata.NewClient(metadata.Options{
		Endpoint: cfg.IMDS.Endpoint,
		Timeout:  time.Duration(cfg.IMDS.Timeout),
		Need:     NeededFields(cfg),
		OnRetry:  logRetry(log),
	})
	if err != nil {
		return nil, fault.Default(fault.Usage, err)
	}
	instance, err := client.Instance(ctx)
	return instance, fault.Default(fault.IMDS, err)
}

// RequireAzure keeps requests from Azure's address on a machine where anything might answer.
// It asks the machine that would send them, whatever folder the files go to.
func RequireAzure(cfg *config.NodeConfig) error {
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

func NeededFields(cfg *config.NodeConfig) metadata.Need {
	need := metadata.NeedAll
	if kubeletconfig.NodeName(cfg) != "" {
		need &^= metadata.NeedName
	}
	if len(kubeletconfig.NodeIPs(cfg)) > 0 {
		need &^= metadata.NeedAddresses
	}
	return need
}

// takesHostName is kubeadm's default. Once the node has joined, the VM's record keeps that name.
func (g Given) takesHostName() bool {
	return g.Request.Kubeadm != nil && g.Host.Live() && (!g.Host.Exists(g.KubeletKubeconfig()) || g.Host.FromAnotherVM())
}

func (n *Node) chooseName(cfg *config.NodeConfig, takesHostName bool) (err error) {
	name, source := kubeletconfig.NodeName(cfg), "the config"
	if name == "" && !takesHostName {
		name, source = n.VM.ComputerName, "IMDS"
	}
	if name == "" {
		if n.hostName, err = os.Hostname(); err != nil {
			return fmt.Errorf("cannot read the host name: %w", err)
		}
		name, source = n.hostName, "the host name"
	}
	if n.Name = strings.ToLower(strings.TrimSpace(name)); len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		return fault.New(fault.Usage, "%q, from %s, is not a valid node name", n.Name, source).
			Fix("set node.name to letters, digits, '-' and '.'")
	}
	return nil
}

func nodeIPs(cfg *config.NodeConfig, vm *metadata.Instance) ([]netip.Addr, error) {
	ips := kubeletconfig.NodeIPs(cfg)
	ipv4, ipv6 := vm.PrimaryAddresses()
	first := cmp.Or(ipv4, ipv6)
	switch {
	case len(ips) > 0 || !first.IsValid():
		return ips, nil
	case len(cfg.Node.IPFamilies) == 0:
		return []netip.Addr{first}, nil
	}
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
