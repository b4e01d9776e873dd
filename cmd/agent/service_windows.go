package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"gopkg.in/natefinch/lumberjack.v2"

	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/cmd/agent/internal/display"
)

const serviceName = "azure-node-agent"

// supervised runs the daemon, as a service if the Service Control Manager started this process.
func supervised(ctx context.Context, options daemon.Options) error {
	err := svc.Run(serviceName, service{ctx, options})
	if errors.Is(err, windows.ERROR_FAILED_SERVICE_CONTROLLER_CONNECT) {
		return daemon.Run(ctx, options)
	}
	return err
}

// logToFile is for a service, which has no standard error.
func logToFile(node host.View) {
	if err := host.MakeWindowsLogDir(); err != nil {
		node.TellConsole("the daemon keeps no log: " + err.Error())
		log.SetOutput(io.Discard)
		return
	}
	log.SetOutput(stamped{&lumberjack.Logger{Filename: host.WindowsLog(serviceName), MaxSize: 10, MaxBackups: 2}})
}

// stamped puts the time before each entry, as the journal does on Linux.
type stamped struct{ io.Writer }

func (s stamped) Write(entry []byte) (int, error) {
	_, err := fmt.Fprintf(s.Writer, "%s %s", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), entry)
	return len(entry), err
}

// service is the daemon as the Service Control Manager runs it.
type service struct {
	ctx     context.Context
	options daemon.Options
}

// Execute implements svc.Handler. The paramchange control does what SIGHUP does on Linux.
func (s service) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (bool, uint32) {
	logToFile(s.options.Engine.Host.View())
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	resync, ended := make(chan os.Signal, 1), make(chan error, 1)
	s.options.Resync = resync
	go func() { ended <- daemon.Run(ctx, s.options) }()
	now := svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown | svc.AcceptParamChange}
	for {
		status <- now
		select {
		case err := <-ended:
			if err != nil {
				display.Error(log.Out, err)
			}
			log.Info("stopped")
			return err != nil, uint32(fault.CodeOf(err))
		case request := <-requests:
			switch {
			case request.Cmd == svc.ParamChange && len(resync) == 0:
				resync <- syscall.SIGHUP
			case (request.Cmd == svc.Stop || request.Cmd == svc.Shutdown) && now.State == svc.Running:
				stop(fault.New(fault.Code(128+syscall.SIGTERM), "the service was stopped").Fix("start it again; that is safe"))
				now = svc.Status{State: svc.StopPending, WaitHint: uint32((30 * time.Second).Milliseconds())}
			}
		}
	}
}
