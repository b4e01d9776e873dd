package kubeletconfig

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestGracefulShutdown(t *testing.T) {
	const (
		kubeadms   = "shutdownGracePeriod: 0s, shutdownGracePeriodCriticalPods: 0s"
		byPriority = "shutdownGracePeriodByPodPriority: " +
			"[{priority: 0, shutdownGracePeriodSeconds: 40}, {priority: 9, shutdownGracePeriodSeconds: 5}]"
	)
	for _, tt := range []struct {
		minor         int
		cluster, user string
		// want is the period, the critical pods' part, and what logind must allow.
		want string
	}{
		{34, "", "", "30s 10s 30s"},
		{21, "", "", "30s 10s 30s"},
		{20, "", "", "  0s"},
		{34, kubeadms, "", "30s 10s 30s"},
		{34, kubeadms, "shutdownGracePeriod: 0s", "0s 0s 0s"},
		{34, "", "shutdownGracePeriod: 0s", "0s  0s"},
		{34, kubeadms, "shutdownGracePeriod: 2m", "2m 10s 2m0s"},
		{34, "", "shutdownGracePeriod: 8s", "8s 2s 8s"},
		{34, "", "shutdownGracePeriodCriticalPods: 20s", "30s 20s 30s"},
		{34, "", "shutdownGracePeriodCriticalPods: 0s", "30s 0s 30s"},
		{34, "shutdownGracePeriod: 1m, shutdownGracePeriodCriticalPods: 25s", "", "1m 25s 1m0s"},
		{34, kubeadms, byPriority, "0s 0s 45s"},
		{34, byPriority, "", "  45s"},
		{34, "", "--feature-gates=GracefulNodeShutdown=false", "  0s"},
		{34, "featureGates: {AllBeta: false}", "", "  0s"},
	} {
		in := linuxInput(tt.minor, configOf(t, tt.user))
		in.ClusterConfig = configOf(t, tt.cluster).Kubelet.Config
		settings, err := Render(in)
		var file document
		err = errors.Join(err, yaml.Unmarshal(settings.ConfigFile, &file))
		got := fmt.Sprintf("%s %s %s", file.text(fieldShutdown), file.text(fieldShutdownCritical), settings.ShutdownPeriod)
		if got != tt.want || err != nil {
			t.Errorf("1.%d with %q over %q: got %q, %v; want %q", tt.minor, tt.user, tt.cluster, got, err, tt.want)
		}
	}
}
