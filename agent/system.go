package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// systemResourceName is empty for files and directories.
func systemResourceName(wanted resource.Resource) string {
	switch wanted := wanted.(type) {
	case resource.Service:
		return "service " + wanted.Name
	case resource.Sysctl:
		return "sysctl " + wanted.Key
	case resource.KernelModule:
		return "module " + wanted.Name
	case resource.Firewall:
		return "firewall"
	case resource.User:
		return "user " + wanted.Name
	case resource.Action:
		return fmt.Sprintf("action %q", wanted.Name)
	case resource.Check:
		return fmt.Sprintf("check %q", wanted.Name)
	}
	return ""
}

func (r *run) compareSystem(ctx context.Context, wanted resource.Resource, step *report.Step) ([]operation, error) {
	switch wanted := wanted.(type) {
	case resource.Service:
		return r.compareService(ctx, wanted, step)
	case resource.Sysctl:
		return r.compareSysctl(wanted, step.Name), nil
	case resource.KernelModule:
		return r.compareModule(wanted), nil
	case resource.Firewall:
		return r.compareFirewall(wanted, step)
	case resource.User:
		return r.compareUser(wanted)
	case resource.Action:
		return r.compareAction(wanted, step.Name), nil
	case resource.Check:
		return []operation{r.live(nil, func(ctx context.Context) error {
			_, err := await(ctx, r, func() (none struct{}, err error) { return none, wanted.Run(ctx) })
			return err
		})}, nil
	}
	return nil, fmt.Errorf("the engine has no resource of type %T", wanted)
}

// live makes an operation on the running system. It is the one place where a dry run differs:
// files go to an overlay, and these are left undone.
func (r *run) live(change *report.Change, apply func(ctx context.Context) error) operation {
	if r.DryRun {
		apply = func(context.Context) error { return nil }
	}
	return operation{change, apply}
}

func (r *run) sysctlIs(key, value string) bool {
	now, err := r.Host.System.Kernel.Sysctl(key)
	return err == nil && slices.Equal(strings.Fields(now), strings.Fields(value))
}

func (r *run) compareSysctl(sysctl resource.Sysctl, step string) []operation {
	kernel := r.Host.System.Kernel
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wantedSysctls[sysctl.Key] = step != stepCleanUp
	if r.sysctlIs(sysctl.Key, sysctl.Value) {
		return nil
	}
	// A key that cannot be read may appear with a module that this step loads.
	if now, err := kernel.Sysctl(sysctl.Key); err == nil && step != stepCleanUp {
		before := cmp.Or(r.record.Sysctls[sysctl.Key].Before, strings.TrimSpace(now))
		r.record.Sysctls[sysctl.Key] = store.Sysctl{Before: before, Set: sysctl.Value}
	}
	change := &report.Change{Kind: report.KindSysctl, Target: sysctl.Key, Action: "set", Detail: "to " + sysctl.Value}
	return []operation{r.live(change, func(context.Context) error {
		err := kernel.SetSysctl(sysctl.Key, sysctl.Value)
		if errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.Sysctl, "this kernel has no sysctl %s", sysctl.Key).
				Fix("check its spelling, or add its module to kernelModules")
		} else if err != nil {
			return fault.New(fault.Sysctl, "cannot set %s to %q: %w", sysctl.Key, sysctl.Value, err).
				Fix("check the value, and that /proc/sys is writable")
		}
		return nil
	})}
}

func (r *run) compareModule(module resource.KernelModule) []operation {
	kernel := r.Host.System.Kernel
	if kernel.HasModule(module.Name) {
		return nil
	}
	change := &report.Change{Kind: report.KindModule, Target: module.Name, Action: "load"}
	return []operation{r.live(change, func(ctx context.Context) error {
		if err := kernel.LoadModule(ctx, module.Name); err != nil {
			return fault.New(fault.KernelModule, "cannot load %s: %w", module.Name, err).
				Fix("install the running kernel's modules in the image")
		}
		return nil
	})}
}

func (r *run) compareUser(user resource.User) (operations []operation, err error) {
	accounts := r.Host.System.Accounts
	add := func(action, detail string, apply func(context.Context) error) {
		change := &report.Change{Kind: report.KindUser, Target: user.Name, Action: action, Detail: detail}
		operations = append(operations, r.live(change, apply))
	}
	now, err := accounts.Lookup(user.Name)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && user.System:
		add("create", "", func(ctx context.Context) error { return accounts.AddSystemUser(ctx, user.Name) })
	case missing:
		return nil, fault.New(fault.Usage, "there is no user %s", user.Name).
			Fix("create it in the image or with cloud-init, or name another")
	case err != nil:
		return nil, err
	}
	for _, group := range user.Groups {
		if !slices.Contains(now.Groups, group) {
			add("update", "joins "+group, func(ctx context.Context) error {
				return accounts.AddToGroup(ctx, user.Name, group)
			})
		}
	}
	if user.NeverExpires && now.Expires {
		add("update", "never expires", func(ctx context.Context) error { return accounts.ClearExpiry(ctx, user.Name) })
	}
	return operations, nil
}

func (r *run) compareAction(action resource.Action, step string) []operation {
	key, definition := r.markOf(action, step)
	if action.Once != "" && (r.purpose == refreshing && !action.EveryBoot || r.record.HasRun(key, definition)) {
		return nil
	}
	change := &report.Change{Kind: report.KindAction, Target: action.Name, Action: "run"}
	return []operation{r.live(change, func(ctx context.Context) error {
		if action.EveryBoot {
			return r.runOnceInThisBoot(ctx, action, step)
		}
		if err := action.Run(ctx); err != nil || action.Once == "" {
			return err
		}
		return r.record.MarkRun(key, definition)
	})}
}

// markOf returns what the record holds of an action that has run.
func (r *run) markOf(action resource.Action, step string) (key, definition string) {
	if definition = action.Once; action.EveryBoot {
		definition += " in boot " + r.Host.View().BootID()
	}
	return step + "/" + action.Name, definition
}
