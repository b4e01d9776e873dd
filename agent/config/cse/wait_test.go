package cse

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
)

// announcements passes on each line that the wait logs.
type announcements chan string

func (a announcements) Write(line []byte) (int, error) {
	a <- string(line)
	return len(line), nil
}

func TestFilesThatArriveLateAndInPiecesAreAwaited(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	// Not even the root exists yet.
	node, said, log := newNode(t), make(announcements, 16), logrus.New()
	log.SetOutput(said)
	var layers []decode.Source
	var err error
	go func() {
		defer close(said)
		layers, err = Await(ctx, variables(""), node.View, log)
	}()
	missing := workerFiles()
	for line := range said {
		for path, text := range missing {
			if strings.Contains(line, path) {
				for end := range len(text) + 1 {
					node.write(path, text[:end])
				}
				delete(missing, path)
			}
		}
	}
	if err != nil || len(missing) > 0 {
		t.Fatalf("%v; never asked for %q", err, slices.Collect(maps.Keys(missing)))
	}
	if cfg, findings := decode.Load(layers...); findings != nil || cfg.Kubelet.Flags["--max-pods"] != "30" {
		t.Errorf("flags %v, findings %v", cfg.Kubelet.Flags, findings)
	}
}

func TestTheDeadlineNamesTheUnfinishedFile(t *testing.T) {
	for _, tc := range []struct{ path, text, want string }{
		{defaultsPath, "", defaultsPath + " is empty"},
		{defaultsPath, "KUBELET_CONFIG=--a=#EOF\n#EO", defaultsPath + " has no #EOF line"},
		{kubeconfigPath, "apiVersion: v1\n", kubeconfigPath + " has no #EOF line"},
		{kubeletScriptPath, "cat <<EOF\nEOF\n", kubeletScriptPath + " has no #EOF line"},
		{caPath, block("CERTIFICATE", "ca")[:40], caPath + " is not a whole PEM certificate"},
		{unitPath, "[Service]\nExecStart=/usr/local/bin/kubelet \\\n", unitPath + " has no whole ExecStart line"},
		{sysctlPath, "net.core.somaxconn = 16", sysctlPath + " has no #EOF line"},
		{dockerDropInPath, "#EOF\n", dockerConfigPath + " does not exist"},
		{defaultsPath, "AZURE_ENVIRONMENT_FILEPATH=" + stackPath + "\n#EOF\n", stackPath + " does not exist"},
		{stackPath, `{"name": "Azure`, stackPath + " is not whole JSON"},
	} {
		_, err := newNode(t, workerFiles(), map[string]string{tc.path: tc.text}).awaitNow(variables(""))
		if fault.CodeOf(err) != fault.FileWait || !strings.HasSuffix(err.Error(), ": "+tc.want) {
			t.Errorf("got %v, want exit 6 with %q", err, tc.want)
		}
	}
}

func TestAControlPlaneWaitsForMore(t *testing.T) {
	node := newNode(t, workerFiles())
	if _, err := node.awaitNow(variables(masterPairs())); fault.CodeOf(err) != fault.EtcdConfig ||
		!strings.Contains(err.Error(), etcdSetupPath) {
		t.Errorf("without setup-etcd.sh: %v", err)
	}
	_, err := node.awaitNow(variables(masterPairs() + " CLUSTER_AUTOSCALER_ADDON=true"))
	if fault.CodeOf(err) != fault.FileWait || !strings.Contains(err.Error(), "cluster-autoscaler") {
		t.Errorf("without the add-on: %v", err)
	}
}

func TestAnInterruptionIsNoTimeOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Await(ctx, variables(""), newNode(t).View, quietLog()); fault.CodeOf(err) != fault.Interrupted {
		t.Errorf("got %v", err)
	}
}

func TestFilesThatTheScriptHasUsedAreWhole(t *testing.T) {
	files := workerFiles()
	for path, text := range files {
		files[path] = strings.ReplaceAll(text, "#EOF\n", "")
	}
	node := newNode(t, files)
	// The script took a longer path for this one.
	node.write(ledgerPath, defaultsPath+".bak\n"+kubeconfigPath+"\n"+kubeletScriptPath+"\n")
	if _, err := node.awaitNow(variables("")); err == nil ||
		!strings.HasSuffix(err.Error(), ": "+defaultsPath+" has no #EOF line") {
		t.Errorf("got %v", err)
	}
	node.write(ledgerPath, defaultsPath+"\n"+kubeconfigPath+"\n"+kubeletScriptPath+"\n")
	if server := node.loadValid("").Cluster.APIServer; server != "https://192.0.2.1:443" {
		t.Errorf("the API server is %q", server)
	}
}
