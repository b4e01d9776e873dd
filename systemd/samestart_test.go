package systemd

import (
	"strings"
	"testing"

	"azure-node-agent/agent/host"
)

func TestSameCommand(t *testing.T) {
	const args = "--a=1 \"--b=two\nB=\\\"lines\\\"\""
	variables := host.EnvironmentFile(map[string]string{"OURS": args, "SAME": args, "EMPTY": "", "OTHER": "--a=2"})
	for loaded, want := range map[string]bool{
		"/bin/kubelet $EMPTY $SAME":        true,
		"/bin/kubelet $OURS":               true,
		"/bin/kubelet $EMPTY":              false,
		"/bin/kubelet $SAME $OTHER":        false,
		"/bin/kubelet $SAME $SAME":         false,
		"/bin/kubelet $SAME $UNSET":        false,
		"/bin/kubelet $SAME $B":            false,
		"/bin/kubelet ${SAME}":             false,
		"/bin/kubelet --v=2 $SAME":         false,
		"/opt/kubelet $SAME":               false,
		"/bin/nice /bin/kubelet -- $EMPTY": false,
	} {
		argv := strings.Fields(loaded)
		got := sameCommand(execCommand{Path: argv[0], Argv: argv}, []string{"/bin/kubelet", "$OURS"}, variables)
		if got != want {
			t.Errorf("%s: same = %t, want %t", loaded, got, want)
		}
	}
}
