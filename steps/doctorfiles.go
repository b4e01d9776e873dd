package steps

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/kubelet"
	"azure-node-agent/steps/internal/pki"
)

const expiryNotice = 30 * 24 * time.Hour

// The flags that the checks read have plain values, so a value may end at any quote or space.
var installedFlag = regexp.MustCompile(`(--[a-z0-9-]+)=([^\s"\\]*)`)

// asInstalled returns inputs whose config is what kubelet's own files say. They are usable even with an error.
func (in *inputs) asInstalled() (*inputs, error) {
	cfg := &config.NodeConfig{}
	cfg.Kubelet.Flags = map[string]string{}
	installed := newInputs(Options{Config: cfg, Host: in.Host})
	flags, err := installedFlags(in.Host)
	if err != nil {
		return installed, err
	}
	cfg.Kubelet.Flags = flags
	path := cfg.Kubelet.Flags["--config"]
	if path == "" {
		return installed, nil
	}
	content, err := in.Host.Files.ReadFile(path)
	if err == nil && yaml.Unmarshal(content, &cfg.Kubelet.Config) != nil {
		err = fmt.Errorf("%s is not a YAML mapping", path)
	}
	return installed, err
}

func installedFlags(node host.View) (map[string]string, error) {
	flags := map[string]string{}
	if node.OS == host.Windows {
		program, err := definedProgram(node, kubeletService)
		for _, arg := range program.Args {
			if name, value, found := strings.Cut(arg, "="); found {
				flags[name] = value
			}
		}
		return flags, err
	}
	arguments, err := node.Files.ReadFile(node.ServiceFiles(host.Program{Name: kubeletService})[0].Path)
	for _, flag := range installedFlag.FindAllStringSubmatch(string(arguments), -1) {
		flags[flag[1]] = flag[2]
	}
	return flags, err
}

// definedProgram reads the definition of a Windows service.
func definedProgram(node host.View, service string) (program host.Program, _ error) {
	path := node.ServiceDefinition(service)
	content, err := node.Files.ReadFile(path)
	if err == nil && json.Unmarshal(content, &program) != nil {
		err = fmt.Errorf("%s is not a service's definition", path)
	}
	return program, err
}

func (d *doctor) kubeletSetting(flag, field string) string {
	value, _ := kubelet.Stated(d.installed.Config, flag, field)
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
	if access := d.access; access.kubeconfig != "" {
		held = append(held,
			heldCertificate{name: "the CA of " + access.kubeconfig, pem: access.ca, authority: true},
			heldCertificate{name: "the client certificate of " + access.kubeconfig, pem: access.cert, key: access.key})
		held = slices.DeleteFunc(held, func(c heldCertificate) bool { return len(c.pem) == 0 })
	}
	if path := d.kubeletSetting("tls-cert-file", "tlsCertFile"); path != "" {
		serving := heldCertificate{name: path}
		if serving.pem, err = d.Host.Files.ReadFile(path); err != nil {
			return nil, err
		}
		if serving.key, err = d.Host.Files.ReadFile(d.kubeletSetting("tls-private-key-file", "tlsPrivateKeyFile")); err != nil {
			return nil, err
		}
		held = append(held, serving)
	}
	for _, path := range d.Certificates {
		content, _ := d.Host.Files.ReadFile(path)
		if !slices.ContainsFunc(held, func(c heldCertificate) bool { return string(c.pem) == string(content) }) {
			held = append(held, heldCertificate{name: path, pem: content, authority: path == d.wanted.paths.CA, spare: true})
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
	last := slices.MaxFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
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
		return notChecked("the node has none")
	}
	var warnings []string
	for _, certificate := range held {
		switch warning, err := certificate.check(time.Now()); {
		case err != nil && !certificate.spare:
			return unsoundOr(fmt.Errorf("%s: %w", certificate.name, err), fault.Certificate, renew)
		case err != nil:
			warnings = append(warnings, certificate.name+": "+err.Error())
		case warning != "":
			warnings = append(warnings, certificate.name+": "+warning)
		}
	}
	if len(warnings) > 0 {
		return doubtful(strings.Join(warnings, "; "), renew)
	}
	return sound("all %d are valid, and none expires soon", len(held))
}

var proxyVariable = regexp.MustCompile(`(?im)(?:^|\x00)((?:https?|no)_proxy)="?([^"\x00\n]*)`)

// proxyOf reads a running service's own environment, which also shows a proxy that the image set.
func (d *doctor) proxyOf(ctx context.Context, service string) (httpproxy.Config, error) {
	if d.Host.OS == host.Windows {
		// A service also gets the machine's variables, as this process did.
		program, _ := definedProgram(d.Host, service)
		var machine httpproxy.Config
		if d.Host.Live() {
			machine = *httpproxy.FromEnvironment()
		}
		return httpproxy.Config{
			HTTPProxy: cmp.Or(program.Env["HTTP_PROXY"], machine.HTTPProxy), HTTPSProxy: cmp.Or(program.Env["HTTPS_PROXY"], machine.HTTPSProxy),
			NoProxy: cmp.Or(program.Env["NO_PROXY"], machine.NoProxy),
		}, nil
	}
	path := proxyFile
	if d.Host.Live() {
		if status, err := d.Host.Services.Status(ctx, service); err == nil && status.Running {
			path = fmt.Sprintf("/proc/%d/environ", status.PID)
		}
	}
	content, err := d.Host.Files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	variables := map[string]string{}
	for _, match := range proxyVariable.FindAllStringSubmatch(string(content), -1) {
		variables[match[1]] = match[2]
	}
	either := func(name string) string { return cmp.Or(variables[name], variables[strings.ToLower(name)]) }
	return httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}, err
}

func (d *doctor) checkProxy(ctx context.Context) Diagnosis {
	settings, err := d.proxyOf(ctx, kubeletService)
	if err != nil {
		return notChecked("cannot read kubelet's environment: %v", err)
	} else if settings.HTTPProxy == "" && settings.HTTPSProxy == "" {
		return sound("kubelet uses no proxy")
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
			return unsound(fault.New(direct.code, "kubelet's requests to %s go through the proxy %s: NO_PROXY lacks %s", direct.what, via.Host, direct.url.Hostname()).
				Fix("set the proxy in the config's proxy section, which exempts it, and run `agent run`; or add it to NO_PROXY in kubelet's service"))
		}
	}
	return sound("kubelet reaches the API server and IMDS without its proxy")
}
