package kubeletconfig

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// startKubelet takes the config file on standard input. It succeeds if kubelet outlives $ROUNDS looks at
// its main loop, since a few settings end it only then.
const startKubelet = `rm -rf /run/trial /run/trial.log; cat >/run/trial.yaml; touch /run/trial.log
kubelet "$@" >/run/trial.log 2>&1 &
while kill -0 $! 2>/dev/null; do
	if grep -q 'Starting kubelet main sync loop' /run/trial.log && [ $((ROUNDS -= 1)) = 0 ]; then
		kill -KILL $!; wait; exit 0
	fi
	sleep 0.05
done
grep -v '^[[:space:]]' /run/trial.log | tail -n 2 | cut -c 1-400; exit 1`

// noServer is a kubeconfig. A standalone kubelet would leave some settings unread.
const noServer = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "http://127.0.0.1:1"}}]}`

// TestValuesOnARealNode starts kubelet in earnest, because it reads many values only once it has a
// runtime. Its verdicts must be the agent's. One of $KUBELET_VERSIONS may refuse more, but no less.
func TestValuesOnARealNode(t *testing.T) {
	for release := range strings.FieldsSeq(cmp.Or(os.Getenv("KUBELET_VERSIONS"), lab.KubernetesVersion)) {
		t.Run(release, func(t *testing.T) {
			node := lab.NewNetwork(t).NewNode(t, lab.NodeOptions{Kubelet: release})
			node.Boot(t)
			node.Run(t, "systemctl", "start", "containerd")
			node.WriteFile(t, "/run/trial.kubeconfig", noServer)
			version, err := ParseVersion(release)
			if err != nil {
				t.Fatal(err)
			}
			if result := tryOnNode(t, node, version, "", false); result.ExitCode != 0 {
				t.Fatalf("kubelet does not start at all: %v", result)
			}
			for _, line := range slices.Concat(linesOf(acceptedSettings), linesOf(refusedSettings)) {
				cfg := configOf(t, line)
				refusal := Validate(cfg, &version, false).Err()
				tooNew := slices.ContainsFunc(sortedKeys(cfg.Kubelet.Config), func(name string) bool {
					return laterFields()[name].notYet(version)
				})
				if tooNew || refusal == nil && release != lab.KubernetesVersion {
					continue
				}
				if result := tryOnNode(t, node, version, line, refusal != nil); (result.ExitCode == 0) != (refusal == nil) {
					t.Errorf("%s\nthe agent says: %v\nkubelet: %v", line, refusal, result)
				}
			}
		})
	}
}

// tryOnNode gives kubelet the settings as they are written, over the few that it needs.
func tryOnNode(t *testing.T, node *lab.Node, version Version, line string, awaitExit bool) lab.Result {
	t.Helper()
	settings := Layered(configOf(t, line), object{
		"authentication": object{"webhook": object{"enabled": false}, "anonymous": object{"enabled": true}},
		"authorization":  object{"mode": "AlwaysAllow"},
		"failSwapOn":     false, "cgroupDriver": "systemd",
	})
	file, err := settings.fields.yaml()
	if err != nil {
		t.Fatal(err)
	}
	rounds := "ROUNDS=5"
	if awaitExit {
		rounds = "ROUNDS=200"
	}
	argv := []string{
		"env", rounds, "sh", "-c", startKubelet, "sh", "--config=/run/trial.yaml", "--root-dir=/run/trial",
		"--kubeconfig=/run/trial.kubeconfig", "--container-runtime-endpoint=" + layoutOf(false).Paths.ContainerdEndpoint,
	}
	if !version.AtLeast(24) {
		argv = append(argv, "--container-runtime=remote")
	}
	if version.AtLeast(35) {
		argv = append(argv, "--fail-cgroupv1=false")
	}
	for name, value := range settings.flags {
		argv = append(argv, "--"+name+"="+value)
	}
	return node.ExecInput(t, string(file), argv...)
}
