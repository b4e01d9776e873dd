package config

import (
	"net"
	"strconv"
)

// Health is the daemon's answer to a scale set's or a load balancer's probe.
type Health struct {
	Listen string `json:"listen,omitempty" jsonschema:"Where to serve /healthz, such as 127.0.0.1:10260. Default: no port is opened."`
}

func (h *Health) validate(at checker) {
	if h.Listen == "" {
		return
	}
	host, port, err := net.SplitHostPort(h.Listen)
	at = at.field("listen")
	at.require(err == nil && isPort(port) && (host == "" || host == "localhost" || isIP(host)),
		"must be an IP address and a port, such as 127.0.0.1:10260, or :10260 for every address")
	// The daemon starts first, and kubelet would then fail.
	number, _ := strconv.Atoi(port)
	at.require(number != 10248 && number != 10250, "must not be on port %d, which is kubelet's", number)
}
