package azurecni

import (
	"context"
	"encoding/json"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
)

// The format of interfaces.json.
type (
	interfacesFile struct{ Interfaces []hostInterface }
	hostInterface  struct {
		MacAddress string
		IsPrimary  bool
		IPSubnets  []ipSubnet
	}
	ipSubnet struct {
		Prefix      string
		IPAddresses []ipAddress
	}
	ipAddress struct {
		Address   string
		IsPrimary bool
	}
)

// nic is the part of a Microsoft.Network/networkInterfaces resource that matters here.
type nic struct {
	Properties struct {
		MacAddress       string
		Primary          bool
		IPConfigurations []struct {
			Properties struct {
				PrivateIPAddress string
				Primary          bool
				Subnet           struct{ ID string }
			}
		}
	}
}

func isOneOf(macs []string, mac string) bool {
	bare := strings.NewReplacer(":", "", "-", "").Replace
	return mac != "" && slices.ContainsFunc(macs, func(other string) bool {
		return strings.EqualFold(bare(other), bare(mac))
	})
}

// Describes reports whether an interfaces file is for the machine with these MAC addresses, and
// not for the one that its image was captured from.
func Describes(content []byte, macs []string) bool {
	var file interfacesFile
	return json.Unmarshal(content, &file) == nil && len(file.Interfaces) > 0 &&
		!slices.ContainsFunc(file.Interfaces, func(i hostInterface) bool { return !isOneOf(macs, i.MacAddress) })
}

// Interfaces returns the interfaces file for those NICs of a collection that have these MAC addresses.
func (a *ARM) Interfaces(ctx context.Context, collection string, macs []string) ([]byte, error) {
	nics, err := a.listNICs(ctx, collection)
	if err != nil {
		return nil, err
	}
	var file interfacesFile
	for _, nic := range nics {
		if !isOneOf(macs, nic.Properties.MacAddress) || len(nic.Properties.IPConfigurations) == 0 {
			continue
		}
		// A NIC's addresses are all in one subnet.
		var subnet ipSubnet
		if subnet.Prefix, err = a.subnetPrefix(ctx, nic.Properties.IPConfigurations[0].Properties.Subnet.ID); err != nil {
			return nil, err
		}
		for _, ip := range nic.Properties.IPConfigurations {
			subnet.IPAddresses = append(subnet.IPAddresses, ipAddress{ip.Properties.PrivateIPAddress, ip.Properties.Primary})
		}
		file.Interfaces = append(file.Interfaces, hostInterface{
			nic.Properties.MacAddress, nic.Properties.Primary, []ipSubnet{subnet},
		})
	}
	if len(file.Interfaces) == 0 {
		return nil, fault.New(fault.StackInterfaces, "none of the %d NICs in %s has one of this VM's MAC addresses",
			len(nics), collection).
			Fix("check subscriptionId and resourceGroup in cloudProvider.config")
	}
	encoded, err := json.MarshalIndent(file, "", "  ")
	return append(encoded, '\n'), err
}

func (a *ARM) listNICs(ctx context.Context, collection string) (nics []nic, err error) {
	for next := a.address(collection); next != ""; {
		var page struct {
			Value    []nic
			NextLink string
		}
		if err := a.get(ctx, next, &page); err != nil {
			return nil, armFault(fault.StackNetwork, collection, err)
		}
		nics, next = append(nics, page.Value...), page.NextLink
		if link, err := url.Parse(next); next != "" &&
			(err != nil || !strings.EqualFold(link.Hostname(), a.endpoint.Hostname())) {
			return nil, fault.New(fault.StackNetwork,
				"Resource Manager's list of NICs goes on at another host, which gets no token")
		}
	}
	return nics, nil
}

func (a *ARM) subnetPrefix(ctx context.Context, id string) (string, error) {
	var subnet struct {
		Properties struct {
			AddressPrefix   string
			AddressPrefixes []string
		}
	}
	if err := a.get(ctx, a.address(id), &subnet); err != nil {
		return "", armFault(fault.StackSubnet, id, err)
	}
	for _, prefix := range append([]string{subnet.Properties.AddressPrefix}, subnet.Properties.AddressPrefixes...) {
		if parsed, err := netip.ParsePrefix(prefix); err == nil && parsed.Addr().Is4() {
			return prefix, nil
		}
	}
	return "", fault.New(fault.StackSubnet, "subnet %s has no IPv4 address prefix", id)
}
