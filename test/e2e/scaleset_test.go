//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const daemonStatus = "systemctl show -p StatusText " + daemonUnit

// scaleSetVM has the package and nothing else. TestJoinByKeyVaultTokenFromCloudInit covers the example's other way.
type scaleSetVM struct {
	*joiner
	config string
}

func newScaleSetVM(t *testing.T) scaleSetVM {
	t.Helper()
	j := newJoiner(t, lab.NodeOptions{Daemon: true})
	config, _ := j.exampleWithVault(t, "scale-set/user-data.yaml")
	j.IMDS.SetIdentities(standin.UserIdentity("pool", "44444444-4444-4444-4444-444444444444"))
	return scaleSetVM{j, config}
}

// deploy gives IMDS what `agent config user-data` makes of the example and more settings.
func (vm scaleSetVM) deploy(t *testing.T, more string) (userData, revision string) {
	t.Helper()
	// The image's fragments are part of the revision, and the lab's names its IMDS.
	made := vm.ExecInput(t, vm.config+more,
		"agent", "config", "user-data", "--base64", "--output=json", "-", lab.ConfigDir+"/config.d")
	var printed struct{ Revision, UserData string }
	if err := json.Unmarshal([]byte(made.Stdout), &printed); err != nil || printed.Revision == "" {
		t.Fatalf("agent config user-data: %v", made)
	}
	decoded := must.Value(base64.StdEncoding.DecodeString(printed.UserData))
	vm.IMDS.SetUserData(decoded)
	return string(decoded), printed.Revision
}

func (vm scaleSetVM) awaitRevision(t *testing.T, revision string) {
	t.Helper()
	vm.cluster.WaitReady(t, vm.Node)
	vm.cluster.Kubectl(t, "wait", "node/"+vm.Name, "--timeout=2m",
		"--for=jsonpath={.metadata.annotations.azure-node-agent/revision}="+revision)
	untilOutput(t, vm.Node, "agent status --output json", `"revision": "`+revision+`"`)
}

func TestUserDataAloneMakesANode(t *testing.T) {
	t.Parallel()
	vm := newScaleSetVM(t)
	vm.IMDS.SetUserData([]byte(vm.config))
	vm.Boot(t)
	untilOutput(t, vm.Node, daemonStatus, "does not set daemon.provisionAtBoot")
	if vm.Exists(t, "/var/lib/azure-node-agent") {
		t.Error("the daemon has acted on user data that did not ask for it")
	}

	vm.IMDS.SetUserData([]byte(vm.config + "daemon: {provisionAtBoot: true}\nkubelte: {}\n"))
	vm.Run(t, "systemctl", "reload", daemonUnit)
	untilOutput(t, vm.Node, "agent status", "kubelte")

	_, revision := vm.deploy(t, "")
	vm.Reboot(t)
	vm.awaitRevision(t, revision)
	vm.assertJoined(t)
	vm.assertRunChangesNothing(t)

	_, revision = vm.deploy(t, "kubelet: {flags: {--max-pods: 33}}\n")
	vm.Run(t, "systemctl", "reload", daemonUnit)
	vm.awaitRevision(t, revision)
	vm.cluster.Kubectl(t, "wait", "node/"+vm.Name, "--for=jsonpath={.status.capacity.pods}=33", "--timeout=2m")
}

func TestUserDataDoesNotWaitForAnIdleCloudInit(t *testing.T) {
	t.Parallel()
	vm := newScaleSetVM(t)
	userData, revision := vm.deploy(t, "")
	// With no custom data, cloud-init's Azure source takes the user data for its own.
	vm.SetUserData(t, userData)
	vm.WriteFile(t, "/etc/systemd/system/cloud-final.service.d/never.conf", "[Service]\nExecStartPre=sleep infinity\n")
	vm.Boot(t)
	vm.awaitRevision(t, revision)
	if vm.Exists(t, "/run/cloud-init/result.json") || !vm.Exists(t, "/var/lib/cloud/instance/user-data.txt") {
		t.Error("cloud-init should have begun, and not finished")
	}
}

func TestUserDataWaitsForCustomDataAndItsReboot(t *testing.T) {
	t.Parallel()
	vm := newScaleSetVM(t)
	_, revision := vm.deploy(t, "")
	vm.SetUserData(t, `#cloud-config
runcmd: ["until [ -e /run/go-on ]; do sleep 0.1; done"]
power_state: {mode: reboot}
`)
	// The lab cannot follow a node that reboots itself, so the request is only recorded.
	vm.Shell(t, `printf '#!/bin/sh\necho "$@" >/run/shutdown-asked\n' >/usr/local/sbin/shutdown
		chmod +x /usr/local/sbin/shutdown`)
	vm.Boot(t)
	untilOutput(t, vm.Node, daemonStatus, "once cloud-init has finished")
	vm.Run(t, "touch", "/run/go-on")
	untilOutput(t, vm.Node, "cat /run/shutdown-asked", "-r now")
	untilOutput(t, vm.Node, daemonStatus, "power_state")
	if vm.Exists(t, "/var/lib/azure-node-agent") {
		t.Error("the daemon began before cloud-init's reboot")
	}
	vm.Reboot(t)
	vm.awaitRevision(t, revision)
}
