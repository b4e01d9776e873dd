package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

const (
	// noticeableSkew is well past what a Date header's whole seconds and a slow answer explain.
	noticeableSkew = 30 * time.Second
	// harmfulSkew is how far back the cluster dates the certificates that it issues.
	harmfulSkew = 5 * time.Minute

	restoreFiles = "run `agent run` to write it again"
)

// apiAccess is how kubelet reaches the API server. Whatever is unknown is empty. Without a kubeconfig, and so
// without a Path, the server and its CA come from the config.
type apiAccess struct {
	cluster.Access
	server *url.URL
	// err is why the kubeconfig, or a file that it names, cannot be used.
	err error
}

func (d *doctor) findAccess(ctx context.Context) apiAccess {
	flags := d.installed.Config.Kubelet.Flags
	var access apiAccess
	kubeconfig := cmp.Or(flags["--kubeconfig"], d.wanted.Paths.Kubeconfig)
	for _, path := range []string{kubeconfig, flags["--bootstrap-kubeconfig"]} {
		if path != "" && d.Host.Exists(path) {
			access.Access, access.err = d.installed.AccessOf(path)
			access.server = serverURL(access.Cluster.Server)
			break
		}
	}
	if access.Path == "" && flags["--kubeconfig"] != "" {
		access.err = fmt.Errorf("kubelet's kubeconfig, %s, is missing", flags["--kubeconfig"])
	}
	if access.server != nil {
		return access
	}
	cfg := d.wanted.Config
	server := cfg.Cluster.APIServer
	if cfg.Discovery != nil && cfg.Discovery.BootstrapToken != nil {
		server = "https://" + cfg.Discovery.BootstrapToken.APIServerEndpoint
	}
	access.server = serverURL(server)
	if cfg.Cluster.CA.IsSet() && cfg.Cluster.CA.KeyVault == "" {
		access.Cluster.CertificateAuthorityData, _ = d.wanted.PEM(ctx, cfg.Cluster.CA)
	}
	return access
}

func serverURL(text string) *url.URL {
	if server, err := url.Parse(text); err == nil && server.Hostname() != "" {
		return server
	}
	return nil
}

func unusableFile(err error) Diagnosis {
	if errors.Is(err, fs.ErrPermission) {
		return failedOr(err, fault.Usage, "run this as "+host.Superuser())
	}
	return failedOr(err, fault.Certificate, restoreFiles)
}

func (d *doctor) checkDNS(ctx context.Context) Diagnosis {
	if d.access.server == nil {
		return skipped("neither a kubeconfig nor the config names an API server")
	}
	name := d.access.server.Hostname()
	if net.ParseIP(name) != nil {
		return passed("%s is an address, and needs no DNS", name)
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, name)
	if err != nil {
		return failed(kubeapi.Classify(d.access.server.String(), err))
	}
	return passed("%s is %s", name, strings.Join(addresses, ", "))
}

func (d *doctor) checkTCP(ctx context.Context) Diagnosis {
	address := net.JoinHostPort(d.access.server.Hostname(), cmp.Or(d.access.server.Port(), "443"))
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return failed(kubeapi.Classify(d.access.server.String(), err))
	}
	_ = connection.Close()
	return passed("%s accepts connections", address)
}

func (d *doctor) checkTLS(ctx context.Context) Diagnosis {
	server := d.access.Cluster
	if _, err := pki.ParseCertificates(server.CertificateAuthorityData); err != nil {
		return skipped("the node has no usable CA for the cluster")
	}
	trust := rest.TLSClientConfig{CAData: server.CertificateAuthorityData, ServerName: server.TLSServerName}
	client, err := kubeapi.New(&rest.Config{Host: d.access.server.String(), TLSClientConfig: trust})
	if err != nil {
		return unusableFile(err)
	}
	defer client.Close()
	// A server that refuses a stranger has finished the handshake.
	if err := client.Get(ctx, "/version", nil); err != nil && fault.CodeOf(err) != fault.APIServerAuth {
		return failed(err)
	}
	return passed("the API server's certificate verifies against the cluster's CA")
}

func (d *doctor) checkAuthorisation(ctx context.Context) Diagnosis {
	switch {
	case d.access.err != nil:
		return unusableFile(d.access.err)
	case d.access.Path == "":
		return skipped("kubelet has no kubeconfig")
	}
	client, err := d.access.Client()
	if err != nil {
		return failed(fault.New(fault.Certificate, "%w", err).Fix(restoreFiles))
	}
	defer client.Close()
	name := d.installed.RegisteredName()
	d.node, err = cluster.GetNode(ctx, client, name)
	if d.access.Path == d.installed.Config.Kubelet.Flags["--bootstrap-kubeconfig"] &&
		(err == nil || kubeapi.IsForbidden(err)) {
		return failed(fault.New(fault.NodeNotReady,
			"the API server accepts the bootstrap credentials, but kubelet's TLS bootstrap has not finished").
			Fix("see whether `kubectl get csr` shows its request approved and issued"))
	}
	if err != nil {
		return failed(err)
	}
	return passed("kubelet's credentials may read node %s", name)
}

func (d *doctor) checkNode(ctx context.Context) Diagnosis {
	name := d.installed.RegisteredName()
	switch {
	case !d.node.Exists && d.kubeletSetting("register-node", "registerNode") == "false":
		return skipped("this kubelet does not register")
	case !d.node.Exists:
		return failed(fault.New(fault.NodeNotReady, "node %s is not registered%s",
			name, kubeletwait.Complaint(ctx, d.Host, time.Now().Add(-recentLog), "register node")).
			Fix("if the Node was deleted, run `agent run`; otherwise check that the cluster admits its labels and taints"))
	case !d.node.IsReady():
		return failed(fault.New(fault.NodeNotReady, "node %s is not Ready: %s", name, d.node.WhyNotReady()).
			Fix("check that the pod network is installed; otherwise %s", d.Host.Advice(step.KubeletService).ReadLog))
	}
	return passed("node %s is Ready", name)
}

func (d *doctor) checkClock(ctx context.Context) Diagnosis {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.access.server.JoinPath("version").String(), nil)
	if err != nil {
		return failed(err)
	}
	// A wrong clock is what makes verification fail. Nothing is sent, and only the date is read.
	unverified := &tls.Config{InsecureSkipVerify: true, ServerName: d.access.Cluster.TLSServerName}
	response, err := (&http.Transport{TLSClientConfig: unverified, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return skipped("the API server does not answer")
	}
	_ = response.Body.Close()
	theirs, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return skipped("the API server does not tell its time")
	}
	skew, way := time.Since(theirs).Truncate(time.Second), "ahead of"
	if skew < 0 {
		way = "behind"
	}
	message := fmt.Sprintf("this machine's clock is %s %s the API server's", skew.Abs(), way)
	remedy := d.Host.Advice("").SetTime
	switch {
	case skew.Abs() >= harmfulSkew:
		return failedOr(errors.New(message), fault.Clock, remedy)
	case skew.Abs() >= noticeableSkew:
		return warned(message, remedy)
	}
	return passed("within %s of the API server's", noticeableSkew)
}
