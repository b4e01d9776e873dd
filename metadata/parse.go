package metadata

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/metadata/internal/request"
)

// document is the part of /metadata/instance that the agent reads.
type document struct {
	Error   text             `json:"error"`
	Compute *computeDocument `json:"compute"`
	Network struct {
		Interfaces []nicDocument `json:"interface"`
	} `json:"network"`
	// VMID is here only in a recording of /metadata/instance/compute.
	VMID text `json:"vmId"`
}

type computeDocument struct {
	Environment    text `json:"azEnvironment"`
	FaultDomain    text `json:"platformFaultDomain"`
	Location       text `json:"location"`
	Name           text `json:"name"`
	ResourceGroup  text `json:"resourceGroupName"`
	ResourceID     text `json:"resourceId"`
	ScaleSetName   text `json:"vmScaleSetName"`
	Size           text `json:"vmSize"`
	SubscriptionID text `json:"subscriptionId"`
	UserData       text `json:"userData"`
	VMID           text `json:"vmId"`
	Zone           text `json:"zone"`
	OSProfile      struct {
		ComputerName text `json:"computerName"`
	} `json:"osProfile"`
	FlexibleSet struct {
		ID text `json:"id"`
	} `json:"virtualMachineScaleSet"`
}

type nicDocument struct {
	IPv4 familyDocument `json:"ipv4"`
	IPv6 familyDocument `json:"ipv6"`
}

type familyDocument struct {
	Addresses []struct {
		Private text `json:"privateIpAddress"`
	} `json:"ipAddress"`
}

// text is a scalar in its own spelling, quoted or not.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"', 'n':
		return json.Unmarshal(data, (*string)(t))
	case '{', '[':
		return &json.UnmarshalTypeError{Value: "list or object", Type: reflect.TypeFor[string]()}
	}
	*t = text(data)
	return nil
}

// word is for names and IDs, which Azure never pads but an edited recording may.
func (t text) word() string { return strings.TrimSpace(string(t)) }

// ParseInstance reads a /metadata/instance document as IMDS sends it or as a
// shell saves it. An incomplete document parses; see Instance.Missing.
func ParseInstance(data []byte) (*Instance, error) {
	data, err := plaintext.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("the instance document: %w", err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the instance document is empty")
	}
	var doc document
	if err := decode(data, &doc); err != nil {
		return nil, err
	}
	if doc.Compute == nil && doc.Error != "" {
		return nil, fmt.Errorf("the instance document holds only an IMDS error: %s", request.OneLine(string(doc.Error)))
	}
	if doc.Compute == nil && doc.VMID != "" {
		if err := decode(data, &doc.Compute); err != nil {
			return nil, err
		}
	}

	instance := &Instance{}
	if doc.Compute != nil {
		if instance, err = doc.Compute.instance(); err != nil {
			return nil, err
		}
	}
	for _, listed := range doc.Network.Interfaces {
		instance.nics = append(instance.nics, listed.usableAddresses())
	}
	if len(instance.nics) > 0 {
		ipv4, ipv6 := firstOfEachFamily(instance.nics[0])
		instance.ListedFirst = slices.DeleteFunc([]netip.Addr{ipv4, ipv6}, func(ip netip.Addr) bool { return !ip.IsValid() })
	}
	return instance, nil
}

func decode[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		return fmt.Errorf("the instance document is not JSON: line %d: %w", line, err)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case mismatch.Field == "":
		return errors.New("the instance document is not a JSON object")
	case mismatch.Value == "string":
		return fmt.Errorf("the instance document has text in place of the structure at %s; "+
			"if PowerShell saved it, use ConvertTo-Json -Depth 64", mismatch.Field)
	}
	return fmt.Errorf("the instance document has an unexpected %s at %s", mismatch.Value, mismatch.Field)
}

func (c *computeDocument) instance() (*Instance, error) {
	instance := &Instance{
		Name:           c.Name.word(),
		ComputerName:   c.OSProfile.ComputerName.word(),
		VMID:           c.VMID.word(),
		ResourceID:     c.ResourceID.word(),
		Location:       c.Location.word(),
		Size:           c.Size.word(),
		SubscriptionID: c.SubscriptionID.word(),
		ResourceGroup:  c.ResourceGroup.word(),
		ScaleSetName:   c.ScaleSetName.word(),
		Environment:    c.Environment.word(),
		hasCompute:     cmp.Or(c.Name, c.VMID, c.Location, c.OSProfile.ComputerName, c.UserData) != "",
		zone:           c.Zone.word(),
		faultDomain:    c.FaultDomain.word(),
		flexible:       c.FlexibleSet.ID != "",
	}
	if instance.flexible && instance.ScaleSetName == "" {
		instance.ScaleSetName = path.Base(string(c.FlexibleSet.ID))
	}
	if c.UserData != "" {
		var err error
		unpadded := strings.TrimRight(string(c.UserData), "=\r\n")
		if instance.UserData, err = base64.RawStdEncoding.DecodeString(unpadded); err != nil {
			return nil, fmt.Errorf("the instance document's compute.userData is not base64: %w", err)
		}
	}
	return instance, nil
}

func (n *nicDocument) usableAddresses() (usable []netip.Addr) {
	for _, listed := range slices.Concat(n.IPv4.Addresses, n.IPv6.Addresses) {
		address, err := netip.ParseAddr(listed.Private.word())
		if address = address.Unmap(); err == nil && address.IsGlobalUnicast() && address.Zone() == "" {
			usable = append(usable, address)
		}
	}
	return usable
}
