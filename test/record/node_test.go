//go:build linux

package record

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

var concurrent = flag.Bool("concurrent", false, "run the steps side by side; a failure may then not repeat")

var (
	layout           = host.LayoutOf(host.Linux)
	kubeletFlags     = "/etc/default/kubelet"
	kubeletConfig    = layout.Paths.KubeletConfig
	containerdConfig = layout.Paths.ContainerdConfig
	azureJSON        = layout.Paths.CloudConfig
)

// Each command is a process of its own, which does not know the secrets that an earlier one saw. Were they
// remembered here, they would be masked here, and the leaks of a real node would not show.
//
//go:linkname knownSecrets azure-node-agent/agent/secret.known
var knownSecrets unsafe.Pointer

//go:linkname noKnownSecrets azure-node-agent/agent/secret.newIndex
func noKnownSecrets() unsafe.Pointer

func TestMain(m *testing.M) {
	// The model's kubelet dies at once or never.
	agent.SettleTime = 0
	debug.SetGCPercent(1000)
	if flag.Parse(); !*concurrent {
		runtime.GOMAXPROCS(1)
	}
	m.Run()
}

// pool is what all nodes share.
type pool struct {
	dir, imdsFile string
	base          object
	// keyLine is a line of the node's private key.
	keyLine string
}

func newPool(t *testing.T) *pool {
	t.Helper()
	// In memory, a sync costs nothing.
	dir := must.Value(os.MkdirTemp("/dev/shm", "record-"))
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		t.Errorf("the agent asked for %s", request.URL)
	}))
	t.Cleanup(func() {
		server.Close()
		must.Do(os.RemoveAll(dir))
	})
	authority := lab.NewAuthority(t)
	client := authority.NodeCertificate(t, "vm1")
	must.Do(os.WriteFile(dir+"/imds.json", standin.NewVM("VM1", "10.240.0.4").Document(), 0o600))
	return &pool{dir: dir, imdsFile: dir + "/imds.json", keyLine: strings.Split(client.Key, "\n")[2], base: object{
		"apiVersion": config.APIVersion, "kind": config.Kind, "imds": object{"endpoint": server.URL},
		"cluster":     object{"apiServer": "https://" + server.Listener.Addr().String(), "ca": authority.CA},
		"credentials": object{"clientCert": client.Cert, "clientKey": client.Key},
	}}
}

// node is a folder with a model of a running system. The loader, the steps and the engine are the real ones.
type node struct {
	*pool
	*system
	// inputs holds the config and its secret files. configs is empty if that is the default place.
	inputs     string
	configs    []string
	log        strings.Builder
	wholeGraph bool
}

// newNode has its inputs on its own disk, or else where a reboot would take them, so that the agent copies them.
func (p *pool) newNode(start image) *node {
	must.Do(os.RemoveAll(p.dir + "/node"))
	n := &node{pool: p, wholeGraph: start.WholeGraph, system: &system{
		root: p.dir + "/node/root", services: map[string]host.ServiceStatus{}, sysctls: map[string]string{sysctlKey: "128"},
	}}
	if n.inputs = n.root + inputsDir; start.VolatileInputs {
		n.inputs = p.dir + "/node/inputs"
		n.configs = []string{n.inputs + "/config.yaml"}
	}
	must.Do(errors.Join(os.MkdirAll(n.inputs, 0o755), os.MkdirAll(n.root, 0o755)))
	return n
}

func (n *node) writeConfig(s settings, current func(secretName) planted) {
	fields := s.fields(func(name secretName) any {
		value, id := current(name).value(), "RECORD_"+name.use
		switch name.from {
		case fromFile:
			must.Do(os.WriteFile(n.inputs+"/"+id, []byte(value), 0o600))
			return object{"file": strings.TrimPrefix(n.inputs, n.root) + "/" + id}
		case fromEnv:
			must.Do(os.Setenv(id, value))
			return object{"env": id}
		default:
			return value
		}
	})
	maps.Copy(fields, n.base)
	must.Do(os.WriteFile(n.inputs+"/config.yaml", must.Value(json.Marshal(fields)), 0o600))
}

// newProcess returns the options of a command that dies ahead of a change, unless killAt is 0.
func (n *node) newProcess(selection store.Selection, killAt int) agent.Options {
	knownSecrets, n.changes, n.killAt = noKnownSecrets(), 0, killAt
	log := logrus.New()
	log.SetOutput(&n.log)
	log.SetLevel(logrus.DebugLevel)
	disk := host.Disk{Layout: layout, Root: n.root, Before: func(operation, path string) error {
		// Reports are written on a timer. A kill at a write or a sync leaves what one at the next call does.
		return n.change(!strings.Contains(path, "report.json") && operation != "sync" && operation != "write", func() {})
	}}
	loader, request := steps.Loader{Log: log}, load.Request{Configs: n.configs, IMDSFile: n.imdsFile}
	return agent.Options{
		Host: host.Host{Layout: layout, Files: disk, System: &host.System{Services: n.system, Kernel: n.system}}, Log: log,
		Load: func(ctx context.Context, view host.View, _ store.Source) (agent.Graph, error) {
			return n.onTheModel(loader.Graph(ctx, asFolder(view), store.Source{Request: request, Selection: selection}))
		},
		LoadRevision: func(ctx context.Context, view host.View, now store.Source, old store.Revision) (agent.Graph, error) {
			return n.onTheModel(loader.Revision(ctx, asFolder(view), now, old))
		},
	}
}

// asDaemon has the options repeat the latest run.
func (n *node) asDaemon(options agent.Options) agent.Options {
	options.Load = func(ctx context.Context, view host.View, latest store.Source) (agent.Graph, error) {
		if latest.Lost != "" {
			return agent.Graph{}, errors.New("there is no run to repeat")
		}
		latest.Request = latest.Request.ForDaemon(n.configs, n.imdsFile)
		return n.onTheModel(steps.Loader{Log: options.Log}.Graph(ctx, asFolder(view), latest))
	}
	return options
}

// asFolder keeps the steps from this machine's own programs and sockets.
func asFolder(view host.View) host.View {
	plain := host.Host{}.View()
	view.Services, view.Accounts = plain.Services, plain.Accounts
	return view
}

func (n *node) onTheModel(graph agent.Graph, err error) (agent.Graph, error) {
	if planned, keep := graph.Steps, graph.Keep; planned != nil {
		graph.Steps = n.modelSteps(func(view host.View) []resource.Step {
			if n.wholeGraph {
				return planned(view)
			}
			return mainSteps(planned(view))
		})
		graph.Keep = func(view host.View) (store.Source, load.Secrets) { return keep(asFolder(view)) }
	}
	return graph, err
}

// mainSteps keeps those that the configs bear on, each with all that it needs among them.
func mainSteps(all []resource.Step) (kept []resource.Step) {
	main := []string{"files", "kernel", "containerd", "azure-json", "certificates", "kubelet-config", "kubelet"}
	standsFor := map[string][]string{}
	for _, step := range must.Value(agent.Order(all)) {
		var needs []string
		for _, need := range step.Needs {
			needs = append(needs, standsFor[need]...)
		}
		slices.Sort(needs)
		step.Needs, step.After = slices.Compact(needs), nil
		if standsFor[step.Name] = step.Needs; slices.Contains(main, step.Name) {
			standsFor[step.Name], kept = []string{step.Name}, append(kept, step)
		}
	}
	return kept
}

// modelSteps run one at a time, so that a kill falls at the same place each time. Their checks and actions
// would need a real node; in their place, kubelet's step checks the model's kubelet.
func (n *node) modelSteps(planned func(host.View) []resource.Step) func(host.View) []resource.Step {
	kubeletRuns := resource.Check{Name: "kubelet runs", Run: func(ctx context.Context) error {
		if status, _ := n.Status(ctx, "kubelet"); !status.Running {
			return fault.New(fault.KubeletStart, "kubelet is down")
		}
		return nil
	}}
	needsNode := func(wanted resource.Resource) bool {
		_, isCheck := wanted.(resource.Check)
		_, isAction := wanted.(resource.Action)
		return isCheck || isAction
	}
	return func(view host.View) []resource.Step {
		all := must.Value(agent.Order(planned(asFolder(view))))
		for i, step := range all {
			if i > 0 && !*concurrent {
				all[i].After = append(slices.Clone(step.After), all[i-1].Name)
			}
			all[i].Plan = func(ctx context.Context) (resource.Plan, error) {
				plan, err := step.Plan(ctx)
				if plan.Resources = slices.DeleteFunc(slices.Clone(plan.Resources), needsNode); step.Name == "kubelet" {
					plan.Add(kubeletRuns)
				}
				return plan, err
			}
		}
		return all
	}
}
