package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Checkpoint is a file in kubelet's root directory that keeps kubelet from starting once the settings
// that it was written under have changed.
type Checkpoint struct {
	Name   string
	policy string
	// reserved spells what the static policy keeps from pods.
	reserved func(Effective) string
}

// Checkpoints lists those of the CPU manager and the memory manager.
func Checkpoints() []Checkpoint {
	return []Checkpoint{
		{"cpu_manager_state", "cpuManagerPolicy", Effective.reservedCPUs},
		{"memory_manager_state", "memoryManagerPolicy", Effective.reservedMemory},
	}
}

// Outdated names the change that the checkpoint's content does not survive, or returns "". Without
// the earlier settings, only the policy is compared.
func (c Checkpoint) Outdated(content []byte, before *Effective, after Effective) string {
	var saved struct{ PolicyName string }
	policy := after.Value(c.policy)
	switch {
	case json.Unmarshal(content, &saved) != nil || saved.PolicyName == "":
	case saved.PolicyName != policy:
		return fmt.Sprintf("%s changes from %s to %s", c.policy, saved.PolicyName, policy)
	case strings.EqualFold(policy, "static") && before != nil && before.Value(c.policy) == policy &&
		c.reserved(*before) != c.reserved(after):
		return fmt.Sprintf("what the %s %s reserves changes from %s to %s",
			policy, c.policy, c.reserved(*before), c.reserved(after))
	}
	return ""
}

// reservedCPUs counts whole CPUs, as the static policy does.
func (e Effective) reservedCPUs() string {
	reserved := "CPUs " + e.Value("reservedSystemCPUs")
	if e.Value("reservedSystemCPUs") == "" {
		total := e.reservation("cpu")
		reserved = fmt.Sprintf("%d of the CPUs", total.Value())
	}
	if isTrue(e.entries("cpuManagerPolicyOptions")["strict-cpu-reservation"]) {
		reserved += " (strictly)"
	}
	return reserved
}

func (e Effective) reservedMemory() string { return e.Value("reservedMemory") }

// reservation adds kubeReserved and systemReserved.
func (o options) reservation(name string) resource.Quantity {
	total := quantityOf(o.entries("kubeReserved")[name])
	total.Add(quantityOf(o.entries("systemReserved")[name]))
	return total
}
