//go:build linux

package lab

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing/fstest"
	"time"
)

// RegistryMark is a file in a Registry's image. It holds the Address, so a pod can tell where its image came from.
const RegistryMark = "/registry"

// Registry serves one image, under every name and tag, over TLS and only for its password. The image is like
// BusyboxImage, so it can be a sandbox too. A name with "missing" in it is not found.
type Registry struct {
	// Address is the host and port.
	Address string
	// CA signed the server's certificate. It is PEM, and no node trusts it.
	CA                 string
	Username, Password string
	// Image is one name for the image, at Address.
	Image string

	manifest []byte
	blobs    map[string][]byte

	mu     sync.Mutex
	served []string
}

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// NewRegistry starts a registry that lasts as long as the test.
func (n *Network) NewRegistry(t TB) *Registry {
	t.Helper()
	listener, authority := n.Listen(t, HostIP+":0"), NewAuthority(t)
	r := &Registry{Address: listener.Addr().String(), CA: authority.CA, Username: "puller", Password: rand.Text()}
	r.Image = r.Address + "/busybox:lab"

	files := readPrograms(t, n.busybox())
	files[RegistryMark[1:]] = &fstest.MapFile{Data: []byte(r.Address), Mode: 0o644}
	layer, config := imageParts(t, files)
	r.manifest = fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q,
		"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": %d},
		"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": %q, "size": %d}]}`,
		manifestType, digest(config), len(config), digest(layer), len(layer))
	r.blobs = map[string][]byte{digest(layer): layer, digest(config): config}

	pair := authority.ServerCertificate(t, pkix.Name{CommonName: "registry"}, HostIP)
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	must(t, err, "read the registry's certificate")
	server := &httptest.Server{
		Listener: listener,
		TLS:      &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		Config:   &http.Server{Handler: http.HandlerFunc(r.serve), ReadHeaderTimeout: patience},
	}
	server.StartTLS()
	t.Cleanup(func() { must(t, server.Config.Close(), "stop the registry") })
	return r
}

// Requests counts the requests that came with the password.
func (r *Registry) Requests() int { return len(r.Paths()) }

// Paths lists the requests that came with the password, as /v2/NAME/manifests/TAG.
func (r *Registry) Paths() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.served)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	if user, password, _ := request.BasicAuth(); user != r.Username || password != r.Password {
		w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.mu.Lock()
	r.served = append(r.served, request.URL.Path)
	r.mu.Unlock()

	folder, reference := path.Split(request.URL.Path)
	content, contentType := r.blobs[reference], "application/octet-stream"
	switch {
	case request.URL.Path == "/v2/":
		content, contentType = []byte("{}"), "application/json"
	case strings.HasSuffix(folder, "/manifests/"):
		content, contentType = r.manifest, manifestType
	}
	if content == nil || strings.Contains(request.URL.Path, "missing") {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Docker-Content-Digest", digest(content))
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
