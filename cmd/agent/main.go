// Command agent turns an Azure VM into a Kubernetes node.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"azure-node-agent/agent/fault"
	"azure-node-agent/cmd/agent/internal/display"
)

func main() {
	if isCalledKubeadm(os.Args[0]) {
		args, err := asKubeadm(os.Args[1:])
		if err != nil {
			if !errors.As(err, new(exitStatus)) {
				display.Error(os.Stderr, err)
			}
			os.Exit(int(fault.CodeOf(err)))
		}
		os.Args = append(os.Args[:1], args...)
	}
	os.Exit(int(fault.CodeOf(execute(untilSignal()))))
}

// untilSignal ends at the first signal, so that the run can finish its write and its report.
// A second signal kills the process.
func untilSignal() context.Context {
	// A closed pipe, as in `agent run | head`, must not stop a run halfway.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		received := <-signals
		signal.Stop(signals)
		number, _ := received.(syscall.Signal)
		cancel(fault.New(fault.Code(128+number), "stopped by a signal (%s)", received).Fix("run it again; that is safe"))
	}()
	return ctx
}
