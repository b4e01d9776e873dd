// Command standin plays kube-log-runner, and kubelet and containerd as Windows services, by the name of its file.
// As `standin hold PATH`, it keeps a file open for a while. `standin reload SERVICE` sends the
// paramchange control, which Wine's sc.exe cannot.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

func main() {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	var err error
	switch {
	case name == "kube-log-runner":
		err = runWithLog()
	case len(os.Args) == 3 && os.Args[1] == "hold":
		err = hold(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "reload":
		err = reload(os.Args[2])
	case slices.Contains(os.Args, "--version"):
		fmt.Println("Kubernetes v1.34.3")
	case slices.Contains(os.Args, "--max-pods=13"):
		// Like kubelet, it checks its flags before it calls the service manager.
		err = errors.New(`E0101 00:00:00.000000    1 run.go:72] "command failed" ` +
			`err="failed to validate kubelet flags: --max-pods is unlucky"`)
	default:
		err = svc.Run(name, service(name))
	}
	if err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}

// runWithLog adds a command's output to a file. It is the child that calls the service manager.
func runWithLog() error {
	path := flag.String("log-file", "", "")
	flag.Parse()
	file, err := os.OpenFile(*path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	command := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	command.Stdout, command.Stderr = file, file
	return command.Run()
}

// hold lets others read the file but not replace it, until a moment after the agent has begun to.
func hold(path string) error {
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ,
		windows.FILE_SHARE_READ, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return err
	}
	if err := os.WriteFile(`C:\holding`, nil, 0o644); err != nil {
		return err
	}
	for range time.Tick(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".agent-tmp")); err == nil {
			break
		}
	}
	<-time.After(500 * time.Millisecond)
	return windows.CloseHandle(handle)
}

func reload(name string) error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	target, err := manager.OpenService(name)
	if err == nil {
		_, err = target.Control(svc.ParamChange)
	}
	return err
}

var runtimePipe = windows.StringToUTF16Ptr(`\\.\pipe\containerd-containerd`)

// runtimeListens takes a pipe that is busy for one that is there.
func runtimeListens() bool {
	_, err := windows.CreateFile(runtimePipe, windows.GENERIC_READ, 0, nil, windows.OPEN_EXISTING, 0, 0)
	return !errors.Is(err, windows.ERROR_FILE_NOT_FOUND)
}

type service string

func (s service) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (bool, uint32) {
	if s == "kubelet" && !runtimeListens() || s.begin() != nil {
		return true, 1
	}
	status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop}
	if s == "containerd" {
		// Like containerd under NSSM, it runs for a while before it listens.
		time.AfterFunc(3*time.Second, func() {
			if _, err := windows.CreateNamedPipe(runtimePipe, windows.PIPE_ACCESS_DUPLEX, 0, 1, 0, 0, 0, nil); err != nil {
				log.Fatal(err)
			}
		})
	}
	if slices.Contains(os.Args, "--max-pods=14") {
		// A kubelet that fails later on, before it is healthy. A busy Wine needs a moment to see that it has started.
		time.Sleep(2 * time.Second)
		reason, _ := os.ReadFile(`C:\reason`)
		fmt.Fprintf(os.Stderr, "Error: %s\n", reason)
		return true, 7
	}
	for request := range requests {
		if request.Cmd == svc.Stop {
			// It still counts as running for a moment, in which it must not be told again.
			time.Sleep(30 * time.Millisecond)
			break
		}
		status <- request.CurrentStatus
	}
	return false, 0
}

// begin adds a line for this start to C:\NAME.starts, and as kubelet serves health.
func (s service) begin() error {
	record, err := os.OpenFile(`C:\`+string(s)+".starts", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(record).Encode(os.Args), record.Close())
	if err != nil || s != "kubelet" || slices.Contains(os.Args, "--max-pods=14") {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:10248")
	if err == nil {
		go func() { log.Fatal(http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))) }()
	}
	return err
}
