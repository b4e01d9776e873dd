package config

// ControlPlane describes a control-plane member.
type ControlPlane struct{}
