package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/proxy"
	"azure-node-agent/steps/step"
)

const expiryNotice = 30 * 24 * time.Hour

func (d *doctor) kubeletSetting(flag, field string) string {
	value, _ := d.installed.KubeletSetting(flag, field)
	return value
}

// heldCertificate is a certificate file, or one that a kubeconfig holds.
type heldCertificate struct {
	name      string
	pem, key  []byte
	authority bool
	// spare ones are not kubelet's, so what is wrong with them is only a warning.
	spare bool
}

func (d *doctor) heldCertificates() (held []heldCertificate, err error) {
	if path, user := d.access.Path, d.access.User; path != "" {
		held = []heldCertificate{
			{name: "the CA of " + path, pem: d.access.Cluster.CertificateAuthorityData, authority: true},
			{name: "the client certificate of " + path, pem: user.ClientCertificateData, key: user.ClientKeyData},
		}
		held = slices.DeleteFunc(held, func(c heldCertificate) bool { return len(c.pem) == 0 })
	}
	if path := d.kubeletSetting("tls-cert-file", "tlsCertFile"); path != "" {
		serving := heldCertificate{name: path}
		if serving.pem, err = d.Host.Files.ReadFile(path); err != nil {
			return nil, err
		}
		keyPath := d.kubeletSetting("tls-private-key-file", "tlsPrivateKeyFile")
		if serving.key, err = d.Host.Files.ReadFile(keyPath); err != nil {
			return nil, err
		}
		held = append(held, serving)
	}
	for _, path := range d.Certificates {
		content, _ := d.Host.Files.ReadFile(path)
		if !slices.ContainsFunc(held, func(c heldCertificate) bool { return string(c.pem) == string(content) }) {
			held = append(held, heldCertificate{name: path, pem: content, authority: path == d.wanted.Paths.CA, spare: true})
		}
	}
	return held, d.access.err
}

func (c heldCertificate) check(now time.Time) (warning string, _ error) {
	chain, err := pki.ParseCertificates(c.pem)
	if err != nil {
		return "", err
	}
	if c.key != nil {
		if _, err := tls.X509KeyPair(c.pem, c.key); err != nil {
			return "", errors.New("its private key is damaged, or belongs to another certificate")
		}
	}
	if !c.authority {
		chain = chain[:1]
	}
	if warning, err = pki.CheckBundle(chain, now); warning != "" || err != nil {
		return warning, err
	}
	// Kubelet renews a certificate by the time that a tenth of its life is left.
	last := pki.LastToExpire(chain)
	if last.NotAfter.Sub(now) < min(expiryNotice, last.NotAfter.Sub(last.NotBefore)/10) {
		return "it expires soon: " + pki.Window(last, now), nil
	}
	return "", nil
}

func (d *doctor) checkCertificates(context.Context) Diagnosis {
	const renew = "if the clock is right, put a good certificate and key in the config and run `agent run`"
	held, err := d.heldCertificates()
	if err != nil {
		return unusableFile(err)
	} else if len(held) == 0 {
		return skipped("the node has none")
	}
	var warnings []string
	for _, certificate := range held {
		switch warning, err := certificate.check(time.Now()); {
		case err != nil && !certificate.spare:
			return failedOr(fmt.Errorf("%s: %w", certificate.name, err), fault.Certificate, renew)
		case err != nil:
			warnings = append(warnings, certificate.name+": "+err.Error())
		case warning != "":
			warnings = append(warnings, certificate.name+": "+warning)
		}
	}
	if len(warnings) > 0 {
		return warned(strings.Join(warnings, "; "), renew)
	}
	return passed("all %d are valid, and none expires soon", len(held))
}

func (d *doctor) checkProxy(ctx context.Context) Diagnosis {
	variables, err := d.Host.ServiceEnv(ctx, step.KubeletService, proxy.File)
	either := func(name string) string { return cmp.Or(variables[name], variables[strings.ToLower(name)]) }
	settings := httpproxy.Config{
		HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY"),
	}
	if err != nil {
		return skipped("cannot read kubelet's environment: %v", err)
	} else if settings.HTTPProxy == "" && settings.HTTPSProxy == "" {
		return passed("kubelet uses no proxy")
	}
	for _, direct := range []struct {
		what string
		url  *url.URL
		code fault.Code
	}{
		{"the API server", d.access.server, fault.APIServerConnect},
		{"IMDS", serverURL(cmp.Or(d.wanted.Config.IMDS.Endpoint, "http://169.254.169.254")), fault.IMDS},
	} {
		if direct.url == nil {
			continue
		}
		if via, _ := settings.ProxyFunc()(direct.url); via != nil {
			return failed(fault.New(direct.code, "kubelet's requests to %s go through the proxy %s: NO_PROXY lacks %s",
				direct.what, via.Host, direct.url.Hostname()).
				Fix("set the proxy in the config's proxy section, which exempts it, and run `agent run`; " +
					"or add it to NO_PROXY in kubelet's service"))
		}
	}
	return passed("kubelet reaches the API server and IMDS without its proxy")
}
