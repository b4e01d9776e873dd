package kubeadm_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config/kubeadm"
)

const imagesArgs = "/usr/bin/kubelet --max-pods 7 -v=2 --node_labels=a=1 --fail-swap-on --node-labels b=2 --max-pods=9"

func TestFlagsAreReadAsKubeletDoes(t *testing.T) {
	want := map[string]string{"--max-pods": "9", "--v": "2", "--node-labels": "a=1,b=2", "--fail-swap-on": "true"}
	if diff := cmp.Diff(want, kubeadm.FlagsIn(strings.Fields(imagesArgs))); diff != "" {
		t.Error(diff)
	}
}

func FuzzImageFlags(f *testing.F) {
	f.Add(imagesArgs)
	f.Add("--_v=2")
	f.Fuzz(func(t *testing.T, line string) {
		flags := kubeadm.FlagsIn(strings.Fields(line))
		var spelled []string
		for name, value := range flags {
			spelled = append(spelled, name+"="+value)
		}
		if diff := cmp.Diff(flags, kubeadm.FlagsIn(spelled)); diff != "" {
			t.Errorf("the flags mean something else once they are written out:\n%s", diff)
		}
	})
}
