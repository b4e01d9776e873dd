package config

// Health is the daemon's answer to a scale set's or a load balancer's probe.
type Health struct {
	Listen string `json:"listen,omitempty" jsonschema:"Where to serve /healthz, such as 127.0.0.1:10260. Default: no port is opened."`
}
