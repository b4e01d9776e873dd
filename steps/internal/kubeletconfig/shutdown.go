package kubeletconfig

import (
	"cmp"
	"time"
)

const (
	fieldShutdown           = "shutdownGracePeriod"
	fieldShutdownCritical   = "shutdownGracePeriodCriticalPods"
	fieldShutdownByPriority = "shutdownGracePeriodByPodPriority"

	// gracefulShutdownFrom is the first kubelet whose feature gate is on by default.
	gracefulShutdownFrom = 21

	defaultShutdown         = 30 * time.Second
	defaultShutdownCritical = 10 * time.Second
)

// shutDownGracefully fills in the periods that nobody chose. Only the user's zero is a choice: kubeadm
// spells out 0s in every cluster's kubelet-config.
func (o options) shutDownGracefully(user document) {
	if isFalse(cmp.Or(o.gate("GracefulNodeShutdown"), o.gate("AllBeta"))) || o.Value(fieldShutdownByPriority) != "" {
		return
	}
	isOpen := func(field string) bool { return user[field] == nil && durationOf(o.Value(field)) == 0 }
	if isOpen(fieldShutdown) {
		o.fields[fieldShutdown] = defaultShutdown.String()
	}
	if period := durationOf(o.Value(fieldShutdown)); period > 0 && isOpen(fieldShutdownCritical) {
		o.fields[fieldShutdownCritical] = min(defaultShutdownCritical, period/3).Truncate(time.Second).String()
	}
}

// shutdownPeriod is how long kubelet asks logind to hold a shutdown back.
func (o options) shutdownPeriod() time.Duration {
	period := durationOf(o.Value(fieldShutdown))
	byPriority, _ := o.fields[fieldShutdownByPriority].([]any)
	for _, item := range byPriority {
		var class document
		class, _ = item.(map[string]any)
		period += time.Duration(numberOf(class.text("shutdownGracePeriodSeconds"))) * time.Second
	}
	return period
}
