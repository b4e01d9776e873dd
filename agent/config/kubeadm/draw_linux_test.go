package kubeadm_test

import (
	"encoding/json"
	"flag"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/steps"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

var draws = flag.Int("draws", 40, "how many JoinConfigurations to hold against kubeadm")

type object = map[string]any

// drawer makes JoinConfigurations from every field of the type.
type drawer struct {
	*rand.Rand
	discoveryFile, patches string
}

func (d drawer) oneOf(values ...any) any { return values[d.IntN(len(values))] }

// some leaves out about half of the fields, and makes a few null.
func (d drawer) some(namesAndValues ...any) object {
	fields := object{}
	for i := 0; i < len(namesAndValues); i += 2 {
		if chance := d.IntN(12); chance == 0 {
			fields[namesAndValues[i].(string)] = nil
		} else if chance < 7 {
			fields[namesAndValues[i].(string)] = namesAndValues[i+1]
		}
	}
	return fields
}

func (d drawer) listOf(values ...any) []any {
	list := []any{}
	for range d.IntN(4) {
		list = append(list, d.oneOf(values...))
	}
	return list
}

func (d drawer) duration() any { return d.oneOf("0s", "90s", "4m0s", "1h30m", "1.5m", "500ms") }

func (d drawer) discovery() object {
	discovery := d.some("tlsBootstrapToken", d.oneOf("", "zzzzzz.0123456789abcdef"))
	if d.IntN(3) == 0 {
		path := d.oneOf(d.discoveryFile, "file://"+d.discoveryFile, "https://example.invalid/cluster.conf?sig=1")
		discovery["file"] = object{"kubeConfigPath": path}
		return discovery
	}
	byToken := d.some("unsafeSkipCAVerification", d.IntN(3) > 0)
	byToken["token"], byToken["caCertHashes"] = configtest.Token, d.listOf(configtest.Pin, strings.ToUpper(configtest.Pin))
	byToken["apiServerEndpoint"] =
		d.oneOf("192.0.2.1:6443", "[2001:db8::1]:443", "API.example.invalid.:6443", "api_1:6443")
	discovery["bootstrapToken"] = byToken
	return discovery
}

// The flags are ones that kubelet takes: kubeadm does not look at them, and its join would fail on others.
func (d drawer) extraArgs(isList bool) any {
	list, byName := []any{}, object{}
	for range d.IntN(6) {
		name, value, _ := strings.Cut(d.oneOf("cloud-provider=external", "cloud-provider=", "max-pods=30", "max-pods=250",
			"node-labels=a=1", "node-labels=example.com/b=,c=3", "node_labels=d=4", "v=2", "hostname-override=Other",
			"register-with-taints=x=1:NoSchedule", "feature-gates=KubeletInUserNamespace=true", "node-ip=192.0.2.7",
			"kube-reserved=cpu=100m", "kube-reserved=memory=1Gi", "eviction-hard=memory.available<5%", "resolv-conf=",
			"container-runtime-endpoint=unix:///run/other.sock", "provider-id=azure:///vm", "cgroup-driver=systemd",
			"cloud-config=/etc/kubernetes/azure.json", "pod-infra-container-image=example.invalid/pause:3",
			"rotate-server-certificates=true", "root-dir=/data/kubelet", "config-dir=/etc/kubernetes/kubelet.conf.d",
			"image-credential-provider-bin-dir=/var/lib/kubelet/credential-provider").(string), "=")
		list, byName[name] = append(list, object{"name": name, "value": value}), value
	}
	if isList {
		return list
	}
	return byName
}

func (d drawer) joinConfiguration() object {
	isV4 := d.IntN(3) > 0
	registration := d.some(
		"name", d.oneOf("", "node-1", "Node-1", "a.example.invalid", "123", "true"),
		"taints", d.listOf(
			object{"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"},
			object{"key": "gpu", "value": "true", "effect": "PreferNoSchedule"},
			object{"key": "a", "value": "", "effect": "NoExecute", "timeAdded": d.oneOf(nil, "2026-01-02T03:04:05Z")}),
		"kubeletExtraArgs", d.extraArgs(isV4),
		"ignorePreflightErrors", d.listOf("Swap", "NumCPU", "all", "FileAvailable--etc-kubernetes-kubelet.conf"),
		"imagePullPolicy", d.oneOf("", "Always", "IfNotPresent", "Never"))
	// With a socket named, kubeadm does not probe this machine's.
	registration["criSocket"] = d.oneOf("unix:///var/run/containerd/containerd.sock", "/run/containerd/containerd.sock",
		"unix:///var/run/crio/crio.sock", "unix:///var/run/cri-dockerd.sock")
	discovery, doc := d.discovery(), d.some(
		"caCertPath", d.oneOf("", "/etc/kubernetes/pki/ca.crt", "/srv/pki/cluster.crt"),
		"skipPhases", d.listOf("preflight", "control-plane-prepare/certs", "kubelet-wait-bootstrap", "kubelet-start"),
		"patches", d.some("directory", d.oneOf("", d.patches, "/no/such/folder", "relative")))
	doc["apiVersion"], doc["kind"] = "kubeadm.k8s.io/v1beta3", kubeadm.JoinKind
	doc["discovery"], doc["nodeRegistration"] = discovery, registration
	if d.IntN(10) == 0 {
		doc["controlPlane"] = object{"localAPIEndpoint": object{"advertiseAddress": "192.0.2.7", "bindPort": 6443}}
	}
	if !isV4 {
		discovery["timeout"] = d.oneOf(nil, d.duration())
		return doc
	}
	doc["apiVersion"], doc["dryRun"] = "kubeadm.k8s.io/v1beta4", d.oneOf(nil, false, true)
	registration["imagePullSerial"] = d.oneOf(nil, false, true)
	doc["timeouts"] = d.some("controlPlaneComponentHealthCheck", d.duration(), "kubeletHealthCheck", d.duration(),
		"kubernetesAPICall", d.duration(), "etcdAPICall", d.duration(), "tlsBootstrap", d.duration(),
		"discovery", d.duration(), "upgradeManifests", d.duration())
	return doc
}

func TestAcceptsWhatKubeadmValidates(t *testing.T) {
	program, dir := lab.KubernetesBinary(t, "1.34.3", "kubeadm"), t.TempDir()
	d := drawer{rand.New(rand.NewPCG(1, 14)), configtest.WriteFile(t, dir, "cluster.conf", "{}"), t.TempDir()}
	configtest.WriteFile(t, d.patches, "kubeletconfiguration0+merge.yaml", "maxPods: 20")
	layout, quiet := host.LayoutOf(host.Linux), logrus.New()
	quiet.SetOutput(io.Discard)
	node := host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: t.TempDir()}}.View()

	accepted := 0
	for i := range *draws {
		doc := d.joinConfiguration()
		file := must.Value([]func(any) ([]byte, error){yaml.Marshal, json.Marshal}[i%2](doc))
		path := configtest.WriteFile(t, dir, "join.yaml", string(file))
		if _, valid := isolated(t, program, "config", "validate", "--config", path); !valid {
			continue
		}
		accepted++
		// The link hands a control plane's file to kubeadm.
		if intent := must.Value(kubeadm.IntentOf(file, path, kubeadm.JoinKind)); intent.ControlPlane {
			if doc["controlPlane"] == nil {
				t.Errorf("a worker's file is taken for a control plane's:\n%s", file)
			}
			continue
		}
		// These are `agent config validate` and `agent join --dry-run`.
		for _, asKubeadm := range []*load.Kubeadm{nil, {Dir: dir}} {
			request := load.Request{Configs: []string{path}, DryRun: true, Kubeadm: asKubeadm}
			if _, found, err := (steps.Loader{Log: quiet}).Config(t.Context(), node, request); err != nil || found.Err() != nil {
				t.Errorf("kubeadm accepts this, and the agent says %v, %v:\n%s", err, found.Err(), file)
			}
		}
	}
	if t.Logf("kubeadm accepts %d of %d", accepted, *draws); accepted < *draws/2 {
		t.Error("too few of the files are valid to prove much")
	}
}
