package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/runtime"
	"azure-node-agent/steps/step"
)

// recentLog is how far back a line of kubelet's still describes the present.
const recentLog = time.Minute

// containerd has the step's checks, which doctor makes on any node: under --root too, and before the first run.
func (d *doctor) containerd() *runtime.Steps { return &runtime.Steps{Given: d.wanted.Given} }

// runtimeSource is what tells which runtime kubelet has, or will have once it is set up.
func (d *doctor) runtimeSource() facts.Given {
	if len(d.installed.Config.Kubelet.Flags) == 0 {
		return d.wanted.Given
	}
	return d.installed
}

func (d *doctor) checkRuntime(ctx context.Context) Diagnosis {
	in := d.runtimeSource()
	endpoint, _ := in.KubeletSetting("container-runtime-endpoint", "containerRuntimeEndpoint")
	service := ""
	switch {
	case kubeletconfig.UsesDockershim(in.Config.Kubelet.Flags):
		service, endpoint = step.DockerService, d.Host.Paths.DockerEndpoint
	case in.OtherRuntime() == "":
		service, endpoint = step.ContainerdService, cmp.Or(endpoint, d.Host.Paths.ContainerdEndpoint)
	}
	restart := "start the runtime, or correct kubelet's --container-runtime-endpoint"
	var unserved error
	if service == step.ContainerdService {
		unserved = d.containerd().CheckCRI(ctx)
	}
	if service != "" {
		restart = d.Host.Advice(service).Restart
		if _, err := d.running(ctx, service); err != nil && (unserved == nil || !errors.Is(err, host.ErrUnavailable)) {
			return failedOr(err, fault.Runtime, restart)
		}
	}
	if unserved != nil {
		return failedOr(unserved, fault.Runtime, restart)
	}
	socket := strings.TrimPrefix(endpoint, "unix://")
	switch isSocket := strings.HasPrefix(socket, "/"); {
	case !isSocket && service == "":
		return skipped("kubelet uses %s", endpoint)
	case !isSocket:
		return passed("the %s service is running", service)
	}
	connection, err := d.Host.Dial(ctx, "unix", socket)
	if err != nil {
		return failedOr(fmt.Errorf("the runtime does not answer: %w", err), fault.Runtime, restart)
	}
	_ = connection.Close()
	return passed("%s answers at %s", cmp.Or(service, "the runtime"), endpoint)
}

// running returns an error for a service that is not. The exit code is the caller's to give.
func (d *doctor) running(ctx context.Context, name string) (host.ServiceStatus, error) {
	status, err := d.Host.Services.Status(ctx, name)
	switch {
	case err != nil:
		err = fault.New(fault.CodeOf(err), "%w", err).
			Fix("%s", cmp.Or(fault.RemedyOf(err), d.Host.Advice(name).ServiceManager))
	case !status.Exists:
		err = fault.New(fault.Unclassified, "there is no %s service", name).
			Fix("check that the image has it, and run `agent run`")
	case !status.Running:
		err = fmt.Errorf("%s is not running: its service is %s", name, status.Detail)
	}
	return status, err
}

func (d *doctor) checkCgroupDriver(ctx context.Context) Diagnosis {
	if other := d.installed.OtherRuntime(); other != "" {
		return skipped("kubelet uses %s", other)
	} else if d.installedErr != nil {
		return skipped("cannot read kubelet's settings: %v", d.installedErr)
	}
	switch err := d.containerd().CheckCgroupDriver(ctx); {
	case errors.Is(err, resource.ErrNotApplicable):
		return skipped("kubelet is not set up yet")
	case errors.Is(err, resource.ErrUnchecked):
		return skipped("%v", err)
	case err != nil:
		return failed(err)
	}
	return passed("kubelet and containerd both use %s", runtime.KubeletDriver(d.installed))
}

func (d *doctor) checkSwap(context.Context) Diagnosis {
	table, err := d.Host.Files.ReadFile("/proc/swaps")
	if err != nil {
		return skipped("there is no /proc/swaps")
	}
	_, rows, _ := strings.Cut(string(table), "\n")
	devices := regexp.MustCompile(`(?m)^\S+`).FindAllString(rows, -1)
	if len(devices) == 0 {
		return passed("swap is off")
	}
	if allowed, _ := d.runtimeSource().KubeletSetting("fail-swap-on", "failSwapOn"); allowed == "false" {
		return passed("swap is on, and kubelet allows it")
	}
	return failed(fault.New(fault.KubeletStart, "swap is on (%s), and kubelet refuses to start with it",
		strings.Join(devices, ", ")).
		Fix("run `swapoff -a` and take it out of /etc/fstab and waagent.conf, or set kubelet.config.failSwapOn to false"))
}

// diskUsage is what a file system has left for ordinary users.
type diskUsage struct {
	freeBytes uint64
	// Both are 100 where the file system sets no limit.
	freePercent, freeInodePercent int
	readOnly                      bool
}

func percent(part, whole uint64) int {
	if whole == 0 {
		return 100
	}
	return int(float64(part) * 100 / float64(whole))
}

func (d *doctor) checkDisk(context.Context) Diagnosis {
	const (
		// Kubelet's default thresholds for evicting pods: images' space, and inodes.
		lowSpace, critical = 15, 5
		plenty             = 1 << 30
	)
	paths, remedy := d.wanted.Paths, d.Host.Advice("").FreeSpace
	outcome, least := skipped("none of the node's folders can be measured"), 101
	kubeletDir := cmp.Or(d.installed.Config.Kubelet.Flags["--root-dir"], d.Host.Dir(paths.KubeletConfig))
	for _, dir := range slices.Concat([]string{kubeletDir}, paths.DataDirs, []string{paths.StateDir, paths.CertDir}) {
		usage, err := measureDisk(dir)
		if err != nil {
			continue
		}
		free := fmt.Sprintf("%s has %d MiB (%d%%) free", dir, usage.freeBytes>>20, usage.freePercent)
		switch {
		case usage.readOnly:
			return failed(fault.New(fault.Disk, "%s is on a read-only file system", dir).
				Fix("look for disk errors in `dmesg`, and mount it read-write"))
		case usage.freeInodePercent < critical:
			return failedOr(fmt.Errorf("%s has %d%% of its inodes free", dir, usage.freeInodePercent), fault.Disk, remedy)
		case usage.freePercent < critical && usage.freeBytes < plenty:
			return failedOr(errors.New("the disk is full: "+free), fault.Disk, remedy)
		case usage.freePercent >= least:
		case usage.freePercent < lowSpace:
			outcome, least = warned(free+", so kubelet may evict pods", remedy), usage.freePercent
		default:
			outcome, least = passed("%s, and no folder has less", free), usage.freePercent
		}
	}
	return outcome
}

func (d *doctor) checkKubelet(ctx context.Context) Diagnosis {
	readLog := d.Host.Advice(step.KubeletService).ReadLog
	status, err := d.running(ctx, step.KubeletService)
	if status.Retrying || err != nil && strings.Contains(status.Detail, "failed") {
		return failed(kubeletwait.Exited(ctx, d.wanted.Given, status.Since, status))
	} else if err != nil {
		return failedOr(err, fault.KubeletStart, "start it with `agent run`; if it stops again, "+readLog)
	}
	healthzURL := kubeletconfig.HealthzURL(d.installed.Config)
	if healthzURL == "" {
		return passed("it is running; its health endpoint is switched off")
	}
	if err := kubeletwait.CheckHealth(ctx, healthzURL); err != nil {
		// It may be between two crashes, so the cause may be in the log of the process before.
		log, _ := d.Host.Services.Log(ctx, step.KubeletService, time.Now().Add(-recentLog))
		if line, _ := kubeletconfig.FatalLine(log); line != "" {
			err = fmt.Errorf("%w; kubelet says: %s", err, line)
		}
		return failedOr(fmt.Errorf("kubelet is not healthy: %w", err), fault.KubeletStart, readLog)
	}
	if d.installedErr != nil {
		return warned("it is healthy, but may not start again: "+d.installedErr.Error(), restoreFiles)
	}
	return passed("it is running and healthy")
}
