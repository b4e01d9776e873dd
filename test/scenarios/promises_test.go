//go:build linux

package scenarios

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/report"
)

// secretLayer has a secret in each kind of place. N stands for its version.
const secretLayer = `
cloudProvider: {config: {tenantId: t, aadClientId: c, aadClientSecret: 'planted-N"<\cloud'}}
containerd: {registries: {docker.io: {mirrors: [https://mirror.example.com]}}}
files: [{path: /etc/pool/token, secret: planted-N-file}]
proxy: {http: "http://user:planted-N-proxy@127.0.0.1:9"}
`

const noCloudLayer = `kubelet: {flags: {--cloud-provider: "", --cloud-config: "",
  --azure-container-registry-config: ""}}`

func withSecrets(version string) string { return strings.ReplaceAll(secretLayer, "-N", "-"+version) }

// tree describes each path under "node". A file's time is part of its description.
func (f cloudFolder) tree(t *testing.T) map[string]string {
	t.Helper()
	root, paths := filepath.Join(f.dir, "node"), map[string]string{}
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		description := info.Mode().String()
		if info.Mode().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			description += fmt.Sprintf(" %x %d", sha256.Sum256(content), info.ModTime().UnixNano())
		}
		paths[strings.TrimPrefix(path, root)] = description
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return paths
}

// touchedFiles leaves out the agent's own state.
func touchedFiles(before, after map[string]string) (paths []string) {
	either := maps.Clone(before)
	maps.Copy(either, after)
	for path, description := range either {
		if before[path] != after[path] && description[0] != 'd' && !strings.HasPrefix(path, "/var/lib/azure-node-agent/") {
			paths = append(paths, path)
		}
	}
	return slices.Sorted(slices.Values(paths))
}

// outline leaves out the diffs, which show keys that each run makes anew.
func outline(run report.Run) (lines, files []string) {
	for _, step := range run.Steps {
		lines = append(lines, fmt.Sprintln(step.Name, step.Status))
		for _, change := range step.Changes {
			lines = append(lines, fmt.Sprintln(change.Action, change.Kind, change.Target))
			if change.Kind == report.KindFile {
				files = append(files, change.Target)
			}
		}
	}
	return lines, slices.Compact(slices.Sorted(slices.Values(files)))
}

func dryRunPredictsTheRun(t *testing.T, f cloudFolder) {
	for _, c := range []struct {
		name, layer   string
		code, dryCode int
	}{
		{"bad config", "role: boss", 2, 2},
		{"the first run", withSecrets("one"), 0, 3},
		{"the same again", withSecrets("one"), 0, 0},
		{"new secrets", withSecrets("two"), 0, 3},
		{"a step that fails", "credentials: {clientKey: {file: ca.key}}\n" + withSecrets("three"), 60, 60},
		{"pruning", noCloudLayer, 0, 3},
	} {
		before := f.tree(t)
		predicted, files := outline(reportOf(t, f.onNode("run --dry-run --exit-code", c.layer), c.dryCode))
		if !maps.Equal(before, f.tree(t)) {
			t.Fatalf("%s: the dry run changed the tree", c.name)
		}
		if done, _ := outline(reportOf(t, f.onNode("run", c.layer), c.code)); !slices.Equal(predicted, done) {
			t.Errorf("%s: the dry run said\n%s\nand the run\n%s", c.name, predicted, done)
		}
		if touched := touchedFiles(before, f.tree(t)); !slices.Equal(files, touched) {
			t.Errorf("%s: the dry run named\n%s\nand the run touched\n%s", c.name, files, touched)
		}
	}
}

func noOutputHoldsASecret(t *testing.T, f cloudFolder) {
	key, err := os.ReadFile(filepath.Join(f.dir, "client.key"))
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	secrets := []string{"planted", encode([]byte("planted"[:6])), strings.Split(string(key), "\n")[2], encode(key)[64:128]}
	check := func(what, text string) {
		t.Helper()
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			t.Errorf("%s shows a secret:\n%s", what, text)
		}
	}
	commands := []string{
		"run --dry-run", "run --dry-run -o json", "run", "run -o json",
		"config view", "config view -o json", "config validate", "config validate -o json", "steps", "manifests",
	}
	// Each level's run replaces the secrets of the one before, so that diffs have an old side.
	for _, level := range []string{"error", "warn", "info", "debug", "trace"} {
		layers := map[string]int{withSecrets(level): 0}
		if level == "trace" {
			layers["cloudProvider: {config: {aadClientSecret: [planted-in-a-list]}}"] = 2
			layers["cloudProvider: {config: {aadClientSecret: 'planted-unclosed}}"] = 2
			layers["cloudProvider: {config: {aadClientSecret: *planted-alias}}"] = 2
			layers["discovery: {tlsBootstrapToken: planted-misshapen}"] = 2
		}
		for layer, want := range layers {
			for _, words := range commands {
				stdout, stderr, code := finish(t, f.onNode(words+" --log-level "+level, layer))
				if check(words+" at "+level, stdout+stderr); code != want {
					t.Errorf("%s exits %d, want %d, with %s\n%s", words, code, want, layer, stderr)
				}
			}
			stdout, stderr, _ := finish(t, f.command("status", "--root", "node", "-o", "json", "--log-level", level))
			check("status at "+level, stdout+stderr)
		}
	}
	written, err := os.ReadFile(filepath.Join(f.dir, azureJSON))
	if !strings.Contains(string(written), "planted-trace") {
		t.Errorf("the secret never reached azure.json: %v", err)
	}
}
