// Package userdata finds the config in a VM's user data.
package userdata

import "azure-node-agent/agent/config"

// Sources returns the layers that user data holds.
var Sources = config.UserData
