// Package azurecni makes the two files that Azure CNI reads: its network config, and on Azure
// Stack Hub the list of the VM's addresses.
package azurecni

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// Options are the changes to the image's network config. Zero values change nothing.
type Options struct {
	Mode         string
	ServiceCIDRs []string
	IPv6         bool
	Stack        bool
}

// object is JSON that passes through.
type object = map[string]any

// Conflist returns the network config to install. Either input may be nil. Azure CNI's own entry
// comes from the template, and all else from the installed file, where policy engines chain theirs.
func Conflist(template, installed []byte, options Options) ([]byte, error) {
	if template == nil {
		template = installed
	}
	list, plugin, err := parseConflist(template)
	if err != nil {
		return nil, err
	}
	options.apply(plugin)
	if chained, current, err := parseConflist(installed); err == nil {
		if reflect.DeepEqual(current, plugin) {
			return installed, nil
		}
		list = chained
		plugins := list["plugins"].([]any)
		plugins[slices.IndexFunc(plugins, isAzureVNet)] = plugin
	}
	encoded, err := json.MarshalIndent(list, "", "  ")
	return append(encoded, '\n'), err
}

func isAzureVNet(plugin any) bool {
	entry, _ := plugin.(object)
	return entry["type"] == "azure-vnet"
}

func parseConflist(content []byte) (list, plugin object, err error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	if err := decoder.Decode(&list); err != nil {
		return nil, nil, err
	}
	plugins, _ := list["plugins"].([]any)
	i := slices.IndexFunc(plugins, isAzureVNet)
	if i < 0 {
		return nil, nil, errors.New("it has no plugin of type azure-vnet")
	}
	return list, plugins[i].(object), nil
}

func (o Options) apply(plugin object) {
	if o.Mode != "" {
		plugin["mode"] = o.Mode
	}
	if o.Mode == "bridge" && plugin["bridge"] == nil {
		plugin["bridge"] = "azure0"
	}
	if len(o.ServiceCIDRs) > 0 {
		plugin["serviceCidrs"] = strings.Join(o.ServiceCIDRs, ",")
	}
	if o.IPv6 {
		plugin["ipv6Mode"] = "ipv6nat"
	}
	if o.Stack {
		ipam, ok := plugin["ipam"].(object)
		if !ok {
			ipam = object{"type": "azure-vnet-ipam"}
		}
		ipam["environment"] = "mas"
		plugin["ipam"] = ipam
	}
}
