package containerd

import (
	"cmp"
	"slices"
	"strings"
)

// The cgroup drivers, by kubelet's names.
const (
	Systemd  = "systemd"
	Cgroupfs = "cgroupfs"
)

const (
	runcType    = "io.containerd.runc.v2"
	driverKey   = "SystemdCgroup"
	retiredType = "io.containerd.runtime.v1.linux"
)

// defaultRuntime returns the path of its table, as format 2 has it below the CRI plugin.
func defaultRuntime(t table) []string {
	if kind, _ := lookup[string](t, inCRI(t, "containerd", "default_runtime", "runtime_type")...); kind != "" {
		return []string{"containerd", "default_runtime"}
	}
	name, _ := lookup[string](t, inCRI(t, "containerd", "default_runtime_name")...)
	return []string{"containerd", "runtimes", cmp.Or(name, "runc")}
}

func typeOf(t table, runtime []string) string {
	kind, _ := lookup[string](t, append(inCRI(t, runtime...), "runtime_type")...)
	return kind
}

func statesDriver(t table, runtime []string) bool {
	_, stated := lookup[bool](t, append(inCRI(t, runtime...), "options", driverKey)...)
	return stated
}

func driverOf(t table) string {
	runtime := defaultRuntime(t)
	// Containerd 2 prints its default beside a key in another letter case.
	options, _ := lookup[table](t, append(inCRI(t, runtime...), "options")...)
	for key, value := range options {
		if strings.EqualFold(key, driverKey) && value == true {
			return Systemd
		}
	}
	if old, _ := lookup[bool](t, inCRI(t, "systemd_cgroup")...); old && typeOf(t, runtime) == retiredType {
		return Systemd
	}
	return Cgroupfs
}

// driverFile returns the last file that states the runtime's driver, heeded or not.
func (c Config) driverFile(runtime []string) string {
	for _, f := range slices.Backward(c.files) {
		if statesDriver(convert(withFullNames(f.settings), nil), runtime) {
			return f.path
		}
	}
	return ""
}

// Driver is the default runtime's cgroup driver, and the file in which to change it.
type Driver struct{ Name, File string }

func (c Config) driverIn(effective table) Driver {
	return Driver{driverOf(effective), cmp.Or(c.driverFile(defaultRuntime(effective)), c.files[0].path)}
}

// Driver returns the one that the files give, and false if it would take containerd to tell.
func (c Config) Driver() (Driver, bool) {
	return c.driverIn(c.estimate()), c.plain() || c.program == ""
}

// wantDriver adds to wanted what gives containerd, which now has the settings now, the driver that is asked for.
func (c Config) wantDriver(wanted, now table, settings Settings) table {
	soFar := overlay(now, wanted)
	runtime, driver := defaultRuntime(soFar), settings.CgroupDriver
	chosen := driverOf(soFar) == Systemd || statesDriver(convert(wanted, nil), runtime) || c.driverFile(runtime) != ""
	kind := typeOf(soFar, runtime)
	usesRunc := kind == runcType || kind == "" && runtime[len(runtime)-1] == "runc"
	if driver == "" && !chosen && usesRunc {
		driver = settings.DefaultDriver
	}
	if driver == "" || driver == driverOf(soFar) {
		return wanted
	}
	// Kubelet has one driver for all pods, so the other runtimes that use runc follow.
	follow := [][]string{runtime}
	others, _ := lookup[table](soFar, inCRI(soFar, "containerd", "runtimes")...)
	for name := range others {
		other := []string{"containerd", "runtimes", name}
		if typeOf(soFar, other) == runcType && c.driverFile(other) == "" && !statesDriver(convert(wanted, nil), other) {
			follow = append(follow, other)
		}
	}
	for _, runtime := range follow {
		wanted = set(wanted, append(inCRI(now, runtime...), "options", driverKey), driver == Systemd)
	}
	return wanted
}
