package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

// provisionFolder runs the agent with --root, and leaves the folder for the user to look at.
func provisionFolder(t lab.TB) {
	dir, err := os.MkdirTemp("", "azure-node-agent-demo-")
	check(t, err)
	agent := filepath.Join(dir, "agent")
	if runtime.GOOS == "windows" {
		agent += ".exe"
	}
	heading("Build the agent; make keys and an IMDS document for examples/worker.yaml")
	run(t, lab.RepoPath(t, "."), "go", "build", "-o", agent, "./cmd/agent")
	writeInputs(t, dir)

	args := []string{
		"run", "--config", "worker.yaml", "--config", "version.yaml", "--imds-file", "imds.json", "--root", "root",
	}
	heading("agent %s", strings.Join(args, " "))
	run(t, dir, agent, args...)

	heading("The files")
	check(t, fs.WalkDir(os.DirFS(dir), "root", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Println(info.Mode(), path)
		}
		return err
	}))

	heading("Run it again: nothing changes")
	run(t, dir, agent, args...)
	fmt.Printf("\nThe agent, its inputs and the result are in %s. Delete it when you are done.\n", dir)
}

func writeInputs(t lab.TB, dir string) {
	example, err := os.ReadFile(lab.RepoPath(t, "examples/worker.yaml"))
	check(t, err)
	vm := standin.NewVM("worker-0", "192.0.2.10")
	authority := lab.NewAuthority(t)
	client := authority.NodeCertificate(t, vm.Name)
	for name, content := range map[string]string{
		"worker.yaml":  string(example),
		"version.yaml": "# The folder has no kubelet to ask.\nkubelet: {version: " + lab.KubernetesVersion + "}\n",
		"imds.json":    string(vm.Document()),
		"ca.crt":       authority.CA,
		"client.crt":   client.Cert,
		"client.key":   client.Key,
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	check(t, os.Mkdir(filepath.Join(dir, "root"), 0o755))
}

func run(t lab.TB, dir, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	check(t, cmd.Run())
}

func check(t lab.TB, err error) {
	if err != nil {
		t.Fatalf("demo: %v", err)
	}
}
