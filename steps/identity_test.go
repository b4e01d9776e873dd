//go:build linux

package steps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const kubeletFlags = "/etc/default/kubelet"

// vmNode is a node with a ready certificate, whose IMDS describes vm.
type vmNode struct {
	joinNode
	vm   standin.VM
	base string
}

func newVMNode(t *testing.T) *vmNode {
	n := &vmNode{joinNode: newJoinNode(t), vm: standin.NewVM("VM1", "10.240.0.4", "fd00::4")}
	n.vm.Zone, n.vm.FaultDomain, n.vm.ScaleSet, n.vm.Flexible = "2", "0", "pool", true
	imds := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		standin.NewIMDS(n.vm).ServeHTTP(w, r)
	}))
	t.Cleanup(imds.Close)
	authority := lab.NewAuthority(t)
	client := authority.NodeCertificate(t, "vm1")
	n.base = fmt.Sprintf(`{node: {name: null}, imds: {disabled: false, endpoint: %q}, cloudProvider: {write: auto},
  cluster: {apiServer: "https://192.0.2.1", ca: %q}, credentials: {clientCert: %q, clientKey: %q}}`,
		imds.URL, authority.CA, client.Cert, client.Key)
	return n
}

func TestAPartialAnswerFromIMDSChangesNothing(t *testing.T) {
	n := newVMNode(t)
	n.apply(n.base)
	n.assertHolds(kubeletFlags, "--hostname-override=vm1 ", "zone=westeurope-2", "--node-ip=10.240.0.4 ")
	n.assertHolds("/etc/kubernetes/vm.json", `"virtualMachineScaleSet"`)
	whole := n.vm
	for lacking, blank := range map[string]func(*standin.VM){
		"computer name":         func(vm *standin.VM) { vm.ComputerName = "" },
		"own computer name":     func(vm *standin.VM) { vm.ComputerName = "other" },
		"zone":                  func(vm *standin.VM) { vm.Zone = "" },
		"zone and fault domain": func(vm *standin.VM) { vm.Zone, vm.FaultDomain = "", "" },
		"scale set":             func(vm *standin.VM) { vm.ScaleSet, vm.Flexible = "", false },
		"IPv4 address":          func(vm *standin.VM) { vm.NICs = standin.NewVM("VM1", "fd00::4").NICs },
		"IPv6 address":          func(vm *standin.VM) { vm.NICs = standin.NewVM("VM1", "10.240.0.4").NICs },
	} {
		n.vm = whole
		blank(&n.vm)
		if changes := n.apply(n.base).Changes(); len(changes) > 0 {
			t.Errorf("without its %s: %+v", lacking, changes)
		}
	}
}

func TestANodeThatJoinedByItsHostNameKeepsThatName(t *testing.T) {
	n := newVMNode(t)
	n.vm.ComputerName = ""
	n.apply(n.base)
	n.vm.ComputerName = "late"
	n.apply(n.base)
	n.assertHolds(kubeletFlags, "--hostname-override="+strings.ToLower(must.Value(os.Hostname()))+" ")
}

func TestIdentityFollowsTheConfigAResizeAndAnotherVM(t *testing.T) {
	n := newVMNode(t)
	n.apply(n.base)
	n.vm.Size = "Standard_D64s_v5"
	n.apply(n.base, "node: {name: chosen}")
	n.assertHolds(kubeletFlags, "--hostname-override=chosen ", "instance-type=Standard_D64s_v5")
	n.apply(n.base)
	n.assertHolds(kubeletFlags, "--hostname-override=vm1 ")

	n.vm = standin.NewVM("VM2", "10.240.0.5")
	n.vm.Zone, n.vm.FaultDomain = "", "1"
	n.apply(n.base)
	n.assertHolds(kubeletFlags, "--hostname-override=vm2 ", "zone=1", "/virtualMachines/VM2")
	n.assertHolds("/etc/kubernetes/vm.json", `"vmScaleSetName": ""`)
}
