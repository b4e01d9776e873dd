//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// VM is a node under qemu, with one processor and a kernel of its own. It has the name, address and
// IMDS of the Node that it was made from. Its methods must not be called concurrently.
type VM struct {
	// Disks are attached at the next PowerOn. A VM with any cannot be saved.
	Disks []Disk

	node              *Node
	dir, kernel, init string
	tap               string
	qemu              *daemon
	monitor           io.Writer
}

// The files in a VM's folder. Each disk is an overlay on the one before.
const (
	vmImage     = "image.raw"
	vmSavedDisk = "saved.qcow2"
	vmDisk      = "disk.qcow2"
	vmConsole   = "console.log"
)

// kernelArguments keep a slow processor from passing for a broken one, and leave out what is slow to
// emulate: with norandmaps, qemu translates a library once and not for each process. With no periodic
// writeback, what a program does not sync stays at risk however slowly the VM runs.
const kernelArguments = `console=ttyS0 quiet panic=-1 no_timer_check nowatchdog tsc=reliable random.trust_cpu=on
	norandmaps highres=off psi=0 mitigations=off init_on_alloc=0 audit=0 apparmor=0 selinux=0 cryptomgr.notests
	printk.devkmsg=on sysctl.vm.dirty_writeback_centisecs=0
	systemd.default_timeout_start_sec=15min systemd.show_status=error`

// NewVM copies a stopped node to a VM that is switched off. With its disk mounted and its network up,
// the VM runs the program at init as its first process.
func (n *Node) NewVM(t TB, init string) *VM {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		Unavailable(t, "needs an amd64 machine, whose programs the VM runs")
	}
	InstallTool(t, "qemu-system-x86_64", "qemu-system-x86", "qemu-utils")
	InstallTool(t, "qemu-img", "qemu-utils")
	vm := &VM{node: n, dir: newDir(t, "vm"), kernel: cloudKernel(t), init: init}
	vm.tap = fmt.Sprint("tap", n.network.links.Add(1))
	if err := n.network.ns.ip("tuntap add "+vm.tap+" mode tap", "link set "+vm.tap+" master lab up"); err != nil {
		Unavailable(t, "needs to make a tap device: %v", err)
	}
	n.writeDiskImage(t, vm.kernel, vm.path(vmImage))
	vm.newDisk(t, vmImage)
	t.Cleanup(vm.Cut)
	return vm
}

var chosenProcessor shared[string]

// processor chooses KVM only if the kernel boots under it: inside another VM, /dev/kvm may open and
// then run nothing. With no disk, a kernel that works soon panics, which ends qemu.
func processor(t TB, kernel string) string {
	t.Helper()
	return chosenProcessor.get(t, func(t TB) string {
		const kvm, emulated = "-accel kvm -cpu host", "-accel tcg -cpu qemu64,+rdrand"
		ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
		defer cancel()
		args := strings.Fields("qemu-system-x86_64 " + kvm +
			" -m 256 -nodefaults -no-user-config -no-reboot -display none -serial stdio")
		args = append(args, "-kernel", filepath.Join(kernel, "vmlinuz"), "-append", "console=ttyS0 quiet panic=-1")
		console, err := command(ctx, args...).Output()
		if err == nil && bytes.Contains(console, []byte("Unable to mount root")) {
			return kvm
		}
		t.Logf("KVM does not work here, so qemu emulates the processor")
		return emulated
	})
}

func (vm *VM) path(name string) string { return filepath.Join(vm.dir, name) }

func (vm *VM) newDisk(t TB, base string) {
	t.Helper()
	format := strings.TrimPrefix(filepath.Ext(base), ".")
	_, err := output(exec.Command("qemu-img", "create", "-f", "qcow2", "-F", format, "-b", base, vm.path(vmDisk)))
	must(t, err, "make an overlay")
}

// Reimage switches the VM off, and gives it the OS disk that it first had. Its other disks stay as they are.
func (vm *VM) Reimage(t TB) {
	t.Helper()
	vm.Cut()
	vm.newDisk(t, vmImage)
}

// PowerOn boots the VM from its disk, and does not wait.
func (vm *VM) PowerOn(t TB) {
	t.Helper()
	vm.start(t)
}

func (vm *VM) start(t TB, more ...string) {
	t.Helper()
	if vm.On() {
		t.Fatalf("lab: %s is running already", vm.node.Name)
	}
	// cache=unsafe still hands all data to this machine's kernel when the guest flushes. It only omits
	// this machine's own fsync, which killing qemu does not need.
	args := strings.Fields(`qemu-system-x86_64 ` + processor(t, vm.kernel) + ` -smp 1 -m 1024
		-nodefaults -no-user-config -no-reboot -display none -monitor stdio -serial file:` + vmConsole + `
		-global migration.store-global-state=off -uuid ` + vm.node.VM.VMID + `
		-drive if=virtio,format=qcow2,cache=unsafe,file=` + vmDisk + `
		-netdev tap,id=lab,script=no,downscript=no,ifname=` + vm.tap + `
		-device virtio-net-pci,netdev=lab,romfile=,mac=` + vm.node.VM.NICs[0].MAC)
	arguments := append(strings.Fields(kernelArguments), "lab_address="+vm.node.IP+"/24", "lab_init="+vm.init)
	args = append(args, "-kernel", filepath.Join(vm.kernel, "vmlinuz"), "-initrd", filepath.Join(vm.kernel, "initrd"),
		"-append", strings.Join(arguments, " "))

	cmd := command(context.Background(), slices.Concat(args, diskArguments(vm.Disks), more)...)
	cmd.Dir = vm.dir
	var err error
	vm.monitor, err = cmd.StdinPipe()
	must(t, errors.Join(err, os.RemoveAll(vm.path(vmConsole)), os.RemoveAll(vm.path("qemu.log"))), "prepare for qemu")
	vm.qemu, err = vm.node.network.ns.start(cmd, vm.path("qemu.log"))
	must(t, err, "start qemu")
}

// On reports whether qemu runs. It ends when the guest powers off, reboots or panics.
func (vm *VM) On() bool {
	if vm.qemu == nil {
		return false
	}
	select {
	case <-vm.qemu.done:
		return false
	default:
		return true
	}
}

// Cut is a power cut: it kills qemu, so that what the guest has not flushed is lost.
func (vm *VM) Cut() {
	if vm.qemu != nil {
		vm.qemu.kill()
	}
}

// Save switches the VM off, and keeps its memory and disk for Restore. It works once.
func (vm *VM) Save(t TB) {
	t.Helper()
	_, err := io.WriteString(vm.monitor,
		"stop\nmigrate_set_parameter max-bandwidth 10G\nmigrate \"exec:cat >memory\"\ninfo migrate\nquit\n")
	must(t, err, "command qemu")
	Eventually(t, "qemu to save the VM", func() error {
		if vm.On() {
			return errors.New("it still runs")
		}
		return nil
	})
	if log, _ := os.ReadFile(vm.qemu.log); !bytes.Contains(log, []byte("completed")) {
		t.Fatalf("lab: qemu did not save the VM:\n%s", log)
	}
	must(t, os.Rename(vm.path(vmDisk), vm.path(vmSavedDisk)), "keep the disk")
}

// Restore goes back to the moment of Save, and runs on from there. The guest's clock is then behind.
func (vm *VM) Restore(t TB) {
	t.Helper()
	vm.Cut()
	vm.newDisk(t, vmSavedDisk)
	vm.start(t, "-incoming", "exec:cat memory")
}

// Console returns what qemu itself and the serial console have said since PowerOn or Restore.
func (vm *VM) Console() string {
	// Either is missing until qemu has started.
	log, _ := os.ReadFile(vm.path("qemu.log"))
	console, _ := os.ReadFile(vm.path(vmConsole))
	return string(log) + "\n" + string(console)
}
