//go:build linux

package vm

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// endingPod notes each stage of its end on the node's disk. systemd too sends SIGTERM, but only kubelet runs preStop.
const endingPod = `apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  nodeName: %[2]s
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 300
  tolerations: [{operator: Exists}]
  volumes: [{name: notes, hostPath: {path: /var/lib/%[1]s, type: DirectoryOrCreate}}]
  containers:
    - name: main
      image: %[3]s
      imagePullPolicy: Never
      volumeMounts: [{name: notes, mountPath: /notes}]
      lifecycle: {preStop: {exec: {command: [/bin/busybox, sh, -c, "echo preStop >>/notes/log"]}}}
      command:
        - /bin/busybox
        - sh
        - -c
        - |
          trap 'echo SIGTERM >>/notes/log; /bin/busybox sleep %[4]d; echo finished >>/notes/log; exit' TERM
          echo started >>/notes/log
          /bin/busybox sleep 9999 & wait
`

// A token join takes the cluster's kubelet-config, in which kubeadm has set both periods to 0s.
func TestPodsEndInOrderAtAPowerOff(t *testing.T) {
	if *cuts == 0 {
		t.Skip("boots a VM twice; `make test-vm` runs it")
	}
	t.Parallel()
	m := newMachine(t, withToken, asCustomData)
	m.powerOn(t)
	m.shell(t, "rm /etc/systemd/system/systemd-logind.service")
	m.startSystemd(t)
	m.awaitConvergence(t)
	m.disableCloudInit(t)
	m.shell(t, "ctr --namespace k8s.io images import /lab/busybox.tar")
	m.powerOffUnder(t, "by-default", 1)

	// The file is the one that unattended-upgrades ships, and the pod needs longer than that allows.
	m.shell(t, `mkdir -p /usr/lib/systemd/logind.conf.d; cd /usr/lib/systemd/logind.conf.d
		printf '[Login]\nInhibitDelayMaxSec=30\n' >unattended-upgrades-logind-maxdelay.conf
		echo 'kubelet: {config: {shutdownGracePeriod: 2m}}' >`+lab.ConfigDir+`/config.d/60-longer.yaml`)
	m.startSystemd(t)
	m.awaitConvergence(t)
	m.powerOffUnder(t, "longer", 40)
}

// powerOffUnder starts a pod that takes so many seconds to end. It returns with the VM on again, before systemd.
func (m *machine) powerOffUnder(t *testing.T, name string, seconds int) {
	t.Helper()
	name = m.node.Name + "-" + name
	log := "/var/lib/" + name + "/log"
	m.cluster.Apply(t, fmt.Sprintf(endingPod, name, m.node.Name, lab.BusyboxImage, seconds))
	m.await(t, "the pod, and kubelet's lock", func() error {
		phase := m.cluster.Kubectl(t, "get", "pod", name, "--output=jsonpath={.status.phase}")
		locks := m.shell(t, "systemd-inhibit --list || true")
		if phase != "Running" || !m.read(t, log)[log].Exists || !strings.Contains(locks, "kubelet") {
			return fmt.Errorf("the pod is %s, and the locks are: %s", phase, locks)
		}
		return nil
	})
	m.launch("systemctl poweroff")
	m.await(t, "the power-off", func() error {
		if m.vm.On() {
			return errors.New("the VM is still on")
		}
		return nil
	})
	m.cluster.Kubectl(t, "delete", "pod", name, "--force")
	m.powerOn(t)
	if got, want := m.read(t, log)[log].Content, "started\npreStop\nSIGTERM\nfinished\n"; got != want {
		t.Errorf("pod %s noted %q, want %q", name, got, want)
	}
}
