package lab

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// KubernetesVersion is the version of the control plane, and of a node that names no other.
const KubernetesVersion = "1.34.3"

const releaseURL = "https://dl.k8s.io/release"

// KubernetesBinary returns the path of a real Kubernetes program such as kubelet, kubeadm,
// kubectl or kube-apiserver. It needs no root, and skips the test under -short.
//
// The program is $LAB_KUBERNETES_DIR/VERSION/NAME if that variable is set. Otherwise it is
// fetched once: from conda-forge if micromamba is on PATH, else from the official release.
func KubernetesBinary(t TB, version, name string) string {
	t.Helper()
	skipIfShort(t, name+" "+version)
	if runtime.GOOS != "linux" {
		Unavailable(t, "needs Linux to run %s", name)
	}
	path, err := findBinary(version, name)
	if err != nil {
		Unavailable(t, "needs %s %s: %v; put it at $LAB_KUBERNETES_DIR/%[2]s/%[1]s", name, version, err)
	}
	return path
}

func findBinary(version, name string) (string, error) {
	if dir := os.Getenv("LAB_KUBERNETES_DIR"); dir != "" {
		path := filepath.Join(dir, version, name)
		if _, err := os.Stat(path); err != nil {
			return "", err
		}
		return filepath.Abs(path)
	}
	return cached(filepath.Join("kubernetes", version, name), func(path string) error {
		if _, err := exec.LookPath("micromamba"); err == nil {
			return fetchFromConda(version, name, path)
		}
		return download(fmt.Sprintf("%s/v%s/bin/linux/%s/%s", releaseURL, version, runtime.GOARCH, name), path)
	})
}

func fetchFromConda(version, name, path string) error {
	pkg := "kubernetes-server"
	switch name {
	case "kubectl":
		pkg = "kubernetes-client"
	case "kubelet", "kubeadm", "kube-proxy":
		pkg = "kubernetes-node"
	}
	env, err := condaEnvironment(pkg+"-"+version, "--no-deps", pkg+"="+version)
	if err != nil {
		return err
	}
	return linkOrCopy(filepath.Join(env, "bin", name), path)
}

// CondaProgram returns the path of a program on PATH, or else in a conda-forge package that it installs once.
func CondaProgram(t TB, name, pkg string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	skipIfShort(t, name)
	RequireTool(t, "micromamba")
	env, err := condaEnvironment(pkg, pkg)
	must(t, err, "install "+pkg)
	return filepath.Join(env, "bin", name)
}

func condaEnvironment(name string, args ...string) (string, error) {
	return cached(filepath.Join("conda", name), func(prefix string) error {
		create := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel=conda-forge"}
		_, err := output(exec.Command("micromamba", append(create, args...)...))
		return err
	})
}

// download saves the program at url if it matches the checksum published beside it.
func download(url, path string) error {
	published, err := get(url + ".sha256")
	if err != nil {
		return err
	}
	program, err := get(url)
	if err != nil {
		return err
	}
	if sum := fmt.Appendf(nil, "%x", sha256.Sum256(program)); !bytes.HasPrefix(published, sum) {
		return fmt.Errorf("%s has checksum %s, but its publisher says %.64s", url, sum, published)
	}
	return os.WriteFile(path, program, 0o755)
}

func get(url string) ([]byte, error) {
	client := http.Client{Timeout: 10 * time.Minute}
	resp, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	return readBody(resp)
}

// readBody consumes a response, and turns a status other than success into an error.
func readBody(resp *http.Response) ([]byte, error) {
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.500s", resp.Request.Method, resp.Request.URL, resp.Status, body)
	}
	return body, errors.Join(err, resp.Body.Close())
}

func linkOrCopy(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}

// output runs a command and returns what it printed; an error carries that too.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), nil
}
