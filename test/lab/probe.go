//go:build linux

package lab

import (
	"fmt"
	"io"
	"net/http"
)

// HealthLayer is the config that opens the port which Probe asks.
const HealthLayer = `health: {listen: ":10260"}`

// The daemon's two answers, as Probe gives them.
const (
	Healthy   = `200 {"ApplicationHealthState": "Healthy"}`
	Unhealthy = `503 {"ApplicationHealthState": "Unhealthy"}`
)

// Probe asks a node's /healthz as a load balancer does. It returns the status and the body, or why there are none.
func (n *Network) Probe(ip string) string {
	client := http.Client{Transport: &http.Transport{DialContext: n.Dial, DisableKeepAlives: true}, Timeout: patience}
	answer, err := client.Get("http://" + ip + ":10260/healthz")
	if err != nil {
		return err.Error()
	}
	defer func() { _ = answer.Body.Close() }()
	body, _ := io.ReadAll(answer.Body)
	return fmt.Sprintf("%d %s", answer.StatusCode, body)
}
