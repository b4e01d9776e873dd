//go:build linux

package guest

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watch ends with one of these on the console.
const (
	// Frozen is followed by the event. The agent is in mid-run, and nothing in the guest will run again.
	Frozen = "probe: frozen at "
	// RunEnded says that the run was over before the moment came.
	RunEnded = "probe: the run has ended"
)

// ReportPath is where the agent says how its run stands.
const ReportPath = "/var/lib/azure-node-agent/report.json"

// Moment is a point in a run: Delay after the Nth event whose text ends with Match. The zero value never comes.
type Moment struct {
	Match string
	Nth   int
	Delay time.Duration
}

// BusyPath stands in for the report. A script holds it around a command that changes the node outside of a run.
const BusyPath = "/lab/busy"

// The kernel tells of a file being closed, which the agent does straight after its fsync.
var verbs = []struct {
	mask uint64
	text string
}{
	{unix.FAN_CREATE, "created"}, {unix.FAN_MODIFY, "wrote"}, {unix.FAN_CLOSE_WRITE, "closed"},
	{unix.FAN_MOVED_FROM, "renamed"}, {unix.FAN_DELETE, "deleted"}, {unix.FAN_OPEN_EXEC, "started"},
}

// milestones are the files, other than the agent's temporary ones, that show a run's progress.
var milestones = []string{
	"kubelet", "kubelet.service", "kubeconfig", "bootstrap-kubeconfig", "kubelet-client-current.pem", "busy",
	// A reset and a migration delete these.
	"azure.json", "ca.crt", "client.key", "kubeletserver.key", "config.yaml", "motto", "90-azure-node-agent.conf",
	"history.json", "revisions.json", "state.json",
}

// Watch follows the agent's next run, and freezes the guest at the moment.
//
// It watches at real-time priority on the only processor. So it sees each event before the agent takes
// another step, and the moment does not depend on how soon a busy host kills qemu.
func (p *Probe) Watch(moment Moment, _ *None) error {
	group, err := unix.FanotifyInit(unix.FAN_REPORT_DFID_NAME|unix.FAN_UNLIMITED_QUEUE|unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err != nil {
		return err
	}
	var mask uint64
	for _, verb := range verbs {
		mask |= verb.mask
	}
	if err := unix.FanotifyMark(group, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, mask, unix.AT_FDCWD, "/"); err != nil {
		return err
	}
	started := make(chan error)
	go func() {
		// The thread ends with this goroutine.
		runtime.LockOSThread()
		defer unix.Close(group)
		highest := unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 99, Flags: unix.SCHED_FLAG_RESET_ON_FORK}
		err := unix.SchedSetAttr(0, &highest, 0)
		if started <- err; err == nil {
			p.follow(group, moment)
		}
	}()
	return <-started
}

// Events returns what the last Watch saw, once the run has ended.
func (p *Probe) Events(_ None, events *[]string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	*events = p.events
	return nil
}

func (p *Probe) follow(group int, moment Moment) {
	var seen []string
	matches, buffer := 0, make([]byte, 1<<16)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.events = seen
		tellConsole(RunEnded)
	}()
	for begun, busy := false, false; ; {
		for _, event := range readEvents(group, buffer) {
			switch event {
			case "created busy":
				begun, busy = true, true
			case "deleted busy":
				return
			}
			if strings.HasSuffix(event, " busy") {
				continue
			}
			if strings.HasSuffix(event, " report.json") && !busy {
				if event == "renamed report.json" {
					if begun = running(); begun {
						continue
					}
					if slices.ContainsFunc(seen, func(event string) bool { return strings.HasPrefix(event, "renamed ") }) {
						return
					}
					// That run wrote nothing, so it is not the one that was meant.
					seen, matches = nil, 0
				}
				continue
			}
			if !begun {
				continue
			}
			seen = append(seen, event)
			if !strings.HasSuffix(event, moment.Match) {
				continue
			}
			if matches++; matches == moment.Nth {
				pause(moment.Delay)
				if _, err := os.Stat(BusyPath); err == nil && busy || !busy && running() {
					freeze(fmt.Sprintf("event %d, %s, +%v", len(seen), event, moment.Delay))
				}
				return
			}
		}
	}
}

func running() bool {
	var report struct{ Result string }
	content, err := os.ReadFile(ReportPath)
	return err == nil && json.Unmarshal(content, &report) == nil && report.Result == "running"
}

// pause sleeps in the kernel, since Go's timers would wait for a thread of ordinary priority.
func pause(delay time.Duration) {
	left := unix.NsecToTimespec(delay.Nanoseconds())
	for delay > 0 && errors.Is(unix.Nanosleep(&left, &left), unix.EINTR) {
		continue
	}
}

// freeze takes the processor for good. Until now the kernel has kept a share of it for ordinary
// threads, one of which Go's runtime may spin waiting for. So from the end of that share on, nothing
// here may enter the runtime.
func freeze(where string) {
	share, shareErr := unix.Open("/proc/sys/kernel/sched_rt_runtime_us", unix.O_WRONLY, 0)
	console, consoleErr := unix.Open("/dev/kmsg", unix.O_WRONLY, 0)
	if err := errors.Join(shareErr, consoleErr); err != nil {
		panic(err)
	}
	unlimited, line := []byte("-1"), []byte("<2>"+Frozen+where+";\n")
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(share),
		uintptr(unsafe.Pointer(&unlimited[0])), uintptr(len(unlimited)))
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(console), uintptr(unsafe.Pointer(&line[0])), uintptr(len(line)))
	for {
		unix.Getpid()
	}
}

// tellConsole goes through the kernel's log, which is on the serial line before the write returns.
func tellConsole(line string) {
	if err := os.WriteFile("/dev/kmsg", []byte("<2>"+line+"\n"), 0); err != nil {
		panic(err)
	}
}

// readEvents waits for events, and returns those of interest as "VERB NAME".
func readEvents(group int, buffer []byte) (events []string) {
	size, err := unix.Read(group, buffer)
	if errors.Is(err, unix.EINTR) {
		return nil
	} else if err != nil {
		panic(err)
	}
	// A record is fanotify_event_metadata, then fanotify_event_info_fid with a file_handle and the name.
	const maskAt, handleSizeAt, handleAt = 8, 36, 44
	for rest := buffer[:size]; len(rest) > 0; {
		record := rest[:binary.NativeEndian.Uint32(rest)]
		rest = rest[len(record):]
		if len(record) < handleAt {
			continue
		}
		name := unix.ByteSliceToString(record[handleAt+binary.NativeEndian.Uint32(record[handleSizeAt:]):])
		if target, temporary := strings.CutSuffix(name, ".agent-tmp"); temporary && target != ".daemon.json" {
			name = strings.TrimPrefix(target, ".")
		} else if !slices.Contains(milestones, name) {
			continue
		}
		for _, verb := range verbs {
			if binary.NativeEndian.Uint64(record[maskAt:])&verb.mask != 0 {
				events = append(events, verb.text+" "+name)
			}
		}
	}
	return events
}
