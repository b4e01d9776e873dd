//go:build linux

package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// API is a client of an API server in the lab.
type API struct {
	// Kubeconfig is the path of the client's kubeconfig on this machine.
	Kubeconfig string

	network      *Network
	server       string
	client       *http.Client
	hasScheduler bool
}

// Connect returns a client for the kubeconfig at a path on this machine. A Cluster has one already;
// this is for a control plane that runs on a node.
func (n *Network) Connect(t TB, kubeconfig string) *API {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err, "read the kubeconfig")
	config.Dial = n.Dial
	config.Proxy = http.ProxyURL(nil)
	config.Timeout = patience
	client, err := rest.HTTPClientFor(config)
	must(t, err, "make an API client")
	return &API{Kubeconfig: kubeconfig, network: n, server: config.Host, client: client}
}

// TryKubectl runs kubectl with text for its stdin, and returns its result whatever the exit code.
func (a *API) TryKubectl(t TB, stdin string, args ...string) Result {
	t.Helper()
	return a.network.Exec(t, stdin, append([]string{KubernetesBinary(t, KubernetesVersion, "kubectl"),
		"--kubeconfig", a.Kubeconfig, "--cache-dir", filepath.Join(filepath.Dir(a.Kubeconfig), "kubectl-cache")}, args...)...)
}

// Kubectl runs a kubectl command that must succeed, and returns its stdout.
func (a *API) Kubectl(t TB, args ...string) string {
	t.Helper()
	result := a.TryKubectl(t, "", args...)
	if result.ExitCode != 0 {
		t.Fatalf("kubectl %q: %v", args, result)
	}
	return result.Stdout
}

// Apply is "kubectl apply" of YAML or JSON text.
func (a *API) Apply(t TB, manifests string) {
	t.Helper()
	if result := a.TryKubectl(t, manifests, "apply", "--filename=-"); result.ExitCode != 0 {
		t.Fatalf("kubectl apply: %v", result)
	}
}

func (a *API) request(method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(context.Background(), method, a.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, err
	}
	return readBody(resp)
}

// watch returns the named object of a collection as soon as done accepts it.
func watch[T any](a *API, collection, name string, done func(T) bool) (last T, err error) {
	// Version 0 starts from whatever the server's cache holds. Without it the server waits for etcd to
	// confirm that the cache is current, which an older etcd cannot be asked to do.
	query := "?watch=true&resourceVersion=0&fieldSelector=" + url.QueryEscape("metadata.name="+name)
	resp, err := a.client.Get(a.server + collection + query)
	if err != nil {
		return last, err
	}
	if resp.StatusCode != http.StatusOK {
		_, err := readBody(resp)
		return last, err
	}
	defer func() { _ = resp.Body.Close() }()
	for events := json.NewDecoder(resp.Body); ; {
		var event metav1.WatchEvent
		if err := events.Decode(&event); err != nil {
			return last, err
		}
		if event.Type == "ERROR" {
			return last, fmt.Errorf("the watch failed: %s", event.Object.Raw)
		}
		last = *new(T)
		if err := json.Unmarshal(event.Object.Raw, &last); err != nil {
			return last, err
		}
		if event.Type != "DELETED" && done(last) {
			return last, nil
		}
	}
}

// WaitReady waits until the node's kubelet has reported Ready in this boot, and returns the Node.
func (a *API) WaitReady(t TB, node *Node) corev1.Node {
	t.Helper()
	object, _ := a.WatchReady(t, node)()
	return object
}

// WatchReady starts WaitReady in the background. The function that it returns waits for the outcome, and
// tells when the API server announced it.
func (a *API) WatchReady(t TB, node *Node) func() (corev1.Node, time.Time) {
	t.Helper()
	bootID := strings.TrimSpace(node.ReadFile(t, "/proc/sys/kernel/random/boot_id"))
	var (
		object corev1.Node
		when   time.Time
		done   = make(chan error, 1)
	)
	go func() {
		var err error
		object, err = watch(a, "/api/v1/nodes", node.Name, func(n corev1.Node) bool {
			when = time.Now()
			ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
			return ready && n.Status.NodeInfo.BootID == bootID
		})
		done <- err
	}()
	return func() (corev1.Node, time.Time) {
		t.Helper()
		if err := <-done; err != nil {
			t.Fatalf("%s did not turn Ready: %v; its conditions: %+v", node.Name, err, object.Status.Conditions)
		}
		return object, when
	}
}
