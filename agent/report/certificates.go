package report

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
	for _, dir := range certificateDirs(node) {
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

// certificateDirs includes the sub-folder that a kubelet which rotates a ready certificate is given,
// and not those of earlier ones.
func certificateDirs(node host.View) []string {
	dirs := []string{node.Paths.CertDir, node.Paths.KubeletCertDir}
	flags, _ := node.ServiceFlags("kubelet")
	names, _ := node.Files.ReadDir(node.Paths.KubeletCertDir)
	for _, name := range names {
		if strings.Contains(flags["--cert-dir"], name) {
			dirs = append(dirs, node.Join(node.Paths.KubeletCertDir, name))
		}
	}
	return dirs
}
