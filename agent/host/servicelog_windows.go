package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/windows"

	"azure-node-agent/agent/host/internal/scm"
)

const (
	trialTime = 10 * time.Second
	// logTail is how much of a log is read.
	logTail = 256 << 10
	// startMark begins each start in a log that kubelet writes. In a runner's, the agent puts it.
	startMark = "Log file created at:"
)

// startProgram starts a service that the agent defines. As with systemd, a program that runs and
// ends is no error here: Status and Log tell of it.
func startProgram(ctx context.Context, program Program) error {
	for _, need := range program.Needs {
		awaitRuntime(ctx, need)
	}
	// The log only helps to explain a failure, so a full disk does not keep the service from starting.
	_ = writeStartLog(program.Name, nil)
	if program.Runner != nil {
		if log, err := os.OpenFile(serviceLog(program.Name), os.O_APPEND|os.O_WRONLY, 0); err == nil {
			_, _ = fmt.Fprintf(log, "\n%s %s\n", startMark, time.Now().Format(time.DateTime))
			_ = log.Close()
		}
	}
	_, err := scm.Start(ctx, program.Name)
	if !errors.Is(err, windows.ERROR_SERVICE_REQUEST_TIMEOUT) && !errors.Is(err, windows.ERROR_PROCESS_ABORTED) {
		return err
	}
	if output := runInConsole(ctx, program); len(output) == 0 || writeStartLog(program.Name, output) != nil {
		return err
	}
	return nil
}

// runInConsole finds out why a program ended before it reached the service manager, which discards
// what services print. Run by anyone else, a service gets no further than that point.
func runInConsole(ctx context.Context, program Program) []byte {
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	command := exec.CommandContext(ctx, program.Binary, program.Args...)
	command.Env, command.WaitDelay = append(os.Environ(), program.definition().Environment...), time.Second
	output, _ := command.CombinedOutput()
	// It got that far this time, so its complaint is only about how it was run.
	if ctx.Err() != nil || strings.Contains(string(output), windows.ERROR_FAILED_SERVICE_CONTROLLER_CONNECT.Error()) {
		return nil
	}
	return output
}

func writeStartLog(name string, output []byte) error {
	if err := MakeWindowsLogDir(); err != nil {
		return err
	}
	return windowsDisk().WriteVolatile(WindowsLog(name), output, Attributes{Mode: 0o600})
}

// MakeWindowsLogDir makes the folder of WindowsLog, for SYSTEM and Administrators only.
func MakeWindowsLogDir() error {
	disk := windowsDisk()
	logs := disk.Layout.Dir(WindowsLog(""))
	for _, dir := range []string{disk.Layout.Dir(logs), logs} {
		if err := disk.Mkdir(dir, Attributes{Mode: 0o700}); err != nil {
			return err
		}
	}
	return nil
}

// lastStart returns when the agent last started the service, or zero.
func lastStart(name string) time.Time {
	stat, err := os.Stat(WindowsLog(name))
	if err != nil {
		return time.Time{}
	}
	return stat.ModTime()
}

// Log implements ServiceReader. Windows keeps no output of services, so it reads the end of the
// file that the service's --log-file names, and then WindowsLog. A file counts, from its latest
// start, if it was written since then.
func (*WindowsServices) Log(_ context.Context, name string, since time.Time) (lines []string, _ error) {
	installed, _ := scm.Installed(name)
	args, _ := windows.DecomposeCommandLine(installed.CommandLine)
	var paths []string
	for i, arg := range args {
		if path, named := strings.CutPrefix(arg, logFileFlag); named && path != "" {
			paths = append(paths, path)
		} else if arg == "--log-file" && i+1 < len(args) {
			paths = append(paths, args[i+1])
		}
	}
	for _, path := range append(paths, WindowsLog(name)) {
		tail, err := readTail(path, since)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return lines, fmt.Errorf("cannot read the log of %s: %w", name, err)
		}
		lines = append(lines, tail...)
	}
	return lines, nil
}

func readTail(path string, since time.Time) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil || stat.ModTime().Before(since) {
		return nil, err
	}
	start := max(0, stat.Size()-logTail)
	content, err := io.ReadAll(io.NewSectionReader(file, start, logTail))
	lines := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\r' || r == '\n' })
	if start > 0 && len(lines) > 0 {
		// Part of a line may be part of a secret, which would no longer be recognised.
		lines = slices.Delete(lines, 0, 1)
	}
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, startMark) {
			return lines[i:], err
		}
	}
	return lines, err
}
