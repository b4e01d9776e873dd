//go:build linux || windows

package command

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"azure-node-agent/test/must"
)

const roleVariable = "COMMAND_TEST_ROLE"

// TestMain lets this program play an agent, the hook that it runs, and the hook's child.
// Its argument is the address of a test, which the last two stay connected to while they live.
func TestMain(m *testing.M) {
	self := []string{must.Value(os.Executable()), os.Args[len(os.Args)-1]}
	switch os.Getenv(roleVariable) {
	case "agent":
		if _, err := RunIn(context.Background(), append(os.Environ(), roleVariable+"=hook"), time.Hour, self); err != nil {
			log.Fatal(err)
		}
	case "hook":
		test := must.Value(net.Dial("tcp", self[1]))
		must.Do(play("child", self[1]).Start())
		exitCode := []byte{0}
		must.Value(test.Read(exitCode))
		os.Exit(int(exitCode[0]))
	case "child":
		test := must.Value(net.Dial("tcp", self[1]))
		// Hiding the connection's type keeps the copy to plain reads and writes.
		_, _ = io.Copy(struct{ io.Writer }{test}, struct{ io.Reader }{test})
	default:
		m.Run()
	}
}

func play(role, address string) *exec.Cmd {
	program := exec.Command(must.Value(os.Executable()), address)
	program.Env = append(os.Environ(), roleVariable+"="+role)
	return program
}

// startHook returns once the hook and its child run.
func startHook(t *testing.T) (agent *exec.Cmd, hook, child net.Conn) {
	listener := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	agent = play("agent", listener.Addr().String())
	must.Do(agent.Start())
	hook, child = must.Value(listener.Accept()), must.Value(listener.Accept())
	t.Cleanup(func() { _, _ = hook.Close(), child.Close() })
	return agent, hook, child
}

func assertEnds(t *testing.T, who string, process net.Conn) {
	t.Helper()
	must.Do(process.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := process.Read([]byte{0}); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the %s lives on: %v", who, err)
	}
}

func TestAProgramAndItsChildrenDieWithTheAgent(t *testing.T) {
	agent, hook, child := startHook(t)
	must.Do(agent.Process.Kill())
	_ = agent.Wait()
	assertEnds(t, "hook", hook)
	assertEnds(t, "child", child)
}

func TestTheChildrenOfAProgramThatFailsDie(t *testing.T) {
	agent, hook, child := startHook(t)
	must.Value(hook.Write([]byte{1}))
	if agent.Wait() == nil {
		t.Error("the failure went unnoticed")
	}
	assertEnds(t, "child", child)
}

func TestTheChildOfAProgramThatSucceedsOutlivesTheAgent(t *testing.T) {
	agent, hook, child := startHook(t)
	must.Value(hook.Write([]byte{0}))
	must.Do(agent.Wait())
	must.Value(child.Write([]byte{7}))
	if echo := []byte{0}; must.Value(child.Read(echo)) != 1 || echo[0] != 7 {
		t.Errorf("the child answered %v", echo)
	}
}
