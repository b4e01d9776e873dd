package agent

import (
	"math"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"azure-node-agent/agent/host"
)

// Certificate says when a file's first certificate expires.
type Certificate struct {
	Path     string    `json:"path"`
	NotAfter time.Time `json:"notAfter"`
	// DaysLeft is negative once it has.
	DaysLeft int `json:"daysLeft"`
}

// Certificates lists the node's certificates, those that kubelet rotates included.
func Certificates(node host.View) []Certificate {
	found := []Certificate{}
	for _, dir := range []string{node.Paths.CertDir, node.Paths.KubeletCertDir} {
		names, _ := node.Files.ReadDir(dir)
		for _, name := range names {
			if !strings.HasSuffix(name, ".crt") && !strings.HasSuffix(name, "-current.pem") {
				continue
			}
			path := node.Join(dir, name)
			content, _ := node.Files.ReadFile(path)
			if chain, err := cert.ParseCertsPEM(content); err == nil {
				days := math.Floor(time.Until(chain[0].NotAfter).Hours() / 24)
				found = append(found, Certificate{Path: path, NotAfter: chain[0].NotAfter, DaysLeft: int(days)})
			}
		}
	}
	return found
}
