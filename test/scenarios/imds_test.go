//go:build linux

package scenarios

import (
	"fmt"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"azure-node-agent/agent/report"
	"azure-node-agent/test/standin"
)

// imdsLayer serves the VM's document, and returns the layer that names the server.
func imdsLayer(t *testing.T, vm standin.VM) (string, *standin.IMDS) {
	t.Helper()
	imds := standin.NewIMDS(vm)
	server := httptest.NewServer(imds)
	t.Cleanup(server.Close)
	return fmt.Sprintf("imds: {endpoint: %q}\n---\n", server.URL), imds
}

func assertHoldsAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func scaleSetInstanceHasOneName(t *testing.T, f cloudFolder) {
	vm := standin.NewVM("Pool_10", "10.240.0.4")
	vm.ScaleSet, vm.ComputerName, vm.ResourceGroup = "Pool", "pool00000A", "_Team-East"+strings.Repeat("x", 60)
	layer, _ := imdsLayer(t, vm)
	keys := keyFiles(t, "", "pool00000a")
	layer += fmt.Sprintf("cluster: {ca: %q}\ncredentials: {clientCert: %q, clientKey: %q}",
		keys["ca.crt"], keys["client.crt"], keys["client.key"])
	output, code := f.run(t, "node", layer, "--dry-run")
	assertHoldsAll(t, output, "SANs: DNS:pool00000a, IP:10.240.0.4")
	if code != 0 || strings.Contains(output, "Node authoriser") {
		t.Errorf("exit %d:\n%s", code, output)
	}
	f.mustRun(t, "node", layer)
	flags := f.read(t, kubeletFlags)
	assertHoldsAll(t, flags, " --hostname-override=pool00000a ",
		"/resourceGroups/"+strings.ToLower(vm.ResourceGroup)+
			"/providers/Microsoft.Compute/virtualMachineScaleSets/Pool/virtualMachines/10")
	labels := regexp.MustCompile(`--node-labels=\S+`).FindString(flags)
	if labels == "" || strings.Contains(strings.ToLower(labels), "_team") {
		t.Errorf("the labels are %q", labels)
	}
}

func nodeAddressesFollowIMDSAndTheConfig(t *testing.T, f cloudFolder) {
	vm := standin.NewVM("VM1", "10.240.0.4", "10.240.0.5", "fe80::1", "fd00::4")
	vm.NICs = append(vm.NICs, standin.NIC{MAC: "000D3A000002", Addresses: []string{"10.250.0.4"}})
	imds, _ := imdsLayer(t, vm)
	for layer, want := range map[string]string{
		"{}":                               "10.240.0.4",
		"node: {ipFamilies: [IPv6]}":       "fd00::4",
		"node: {ipFamilies: [IPv6, IPv4]}": "fd00::4,10.240.0.4",
		"node: {ipFamilies: [IPv4, IPv6]}": "10.240.0.4,fd00::4",
		"node: {ips: [10.250.0.4]}":        "10.250.0.4",
	} {
		f.mustRun(t, "node", imds+layer)
		assertHoldsAll(t, f.read(t, kubeletFlags), " --node-ip="+want+" ", "--cloud-provider=external")
	}
}

func imdsFaultsAreLoggedAndBlankNothing(t *testing.T, f cloudFolder) {
	vm := standin.NewVM("VM1", "10.240.0.4")
	layer, imds := imdsLayer(t, vm)
	run := func(more string, flags ...string) (stderr string, code int) {
		command := f.command(append([]string{"run", "--root", "node", "--config", "base.yaml", "--config", "-"}, flags...)...)
		command.Stdin = strings.NewReader(layer + more)
		_, stderr, code = finish(t, command)
		return stderr, code
	}
	imds.Fail(standin.Fault{Status: 410})
	if stderr, code := run("{}"); code != 0 || !strings.Contains(stderr, "410 Gone") {
		t.Errorf("exit %d, and at the default log level:\n%s", code, stderr)
	}

	before := f.tree(t)
	vm.SubscriptionID = ""
	imds.Fail(standin.Fault{Body: string(vm.Document()), Times: standin.Forever})
	if stderr, code := run("imds: {timeout: 1s}"); code != 234 {
		t.Errorf("a partial answer gave exit %d:\n%s", code, stderr)
	}

	imds.ClearFaults()
	imds.Fail(standin.Fault{Hang: true, Times: standin.Forever})
	stderr, code := run("{}", "--timeout", "1s")
	saved := reportOf(t, f.command("status", "--root", "node"), code)
	if saved.Result != report.ResultFailed || saved.FailedStep != "metadata" ||
		!strings.Contains(stderr, "error: step metadata: ") {
		t.Errorf("at the deadline the report is %+v, and the log:\n%s", saved, stderr)
	}
	if touched := touchedFiles(before, f.tree(t)); len(touched) > 0 {
		t.Errorf("the failures touched %q", touched)
	}
}
