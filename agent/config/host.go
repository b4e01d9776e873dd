package config

// Host describes the machine's accounts, services and devices.
type Host struct {
	AdminUser string `json:"adminUser,omitempty" jsonschema:"The administrator's account. It never expires, and gets a kubeconfig on a control plane."`
}

// Network describes what the pod network needs on the node.
type Network struct{}
