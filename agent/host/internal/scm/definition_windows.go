package scm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc/mgr"
)

const (
	servicesKey = `SYSTEM\CurrentControlSet\Services\`
	// originalValue holds, in the service's own key, the definition that the agent replaced.
	originalValue = "AzureNodeAgentOriginal"
	// mark ends the display name of a service that the agent defines. The same call sets both.
	mark = " (azure-node-agent)"
	// restartDelay keeps a program that cannot run from taking the processor.
	restartDelay = 5 * time.Second
)

// Definition is how a service is run.
type Definition struct {
	DisplayName string   `json:"displayName"`
	CommandLine string   `json:"commandLine"`
	Needs       []string `json:"needs,omitempty"`
	// Environment holds NAME=value.
	Environment []string `json:"environment,omitempty"`
	StartType   uint32   `json:"startType"`
}

// Managed reports whether the definition is the agent's.
func (d Definition) Managed() bool { return strings.HasSuffix(d.DisplayName, mark) }

// RunsLike reports whether both run the same program in the same way.
func (d Definition) RunsLike(other Definition) bool {
	return d.CommandLine == other.CommandLine && slices.Equal(d.Needs, other.Needs) &&
		slices.Equal(d.Environment, other.Environment)
}

func withKey(name string, access uint32, use func(registry.Key) error) error {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, servicesKey+name, access)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return fmt.Errorf(`open HKLM\%s%s: %w`, servicesKey, name, err)
	}
	defer key.Close()
	return use(key)
}

// Installed returns a service's present definition. It reads the registry, which has the command
// line unexpanded and at any length.
func Installed(name string) (d Definition, _ error) {
	err := withKey(name, registry.QUERY_VALUE, func(key registry.Key) error {
		// Any of them may be absent.
		d.DisplayName, _, _ = key.GetStringValue("DisplayName")
		d.CommandLine, _, _ = key.GetStringValue("ImagePath")
		d.Needs, _, _ = key.GetStringsValue("DependOnService")
		groups, _, _ := key.GetStringsValue("DependOnGroup")
		for _, group := range groups {
			d.Needs = append(d.Needs, "+"+group)
		}
		d.Environment, _, _ = key.GetStringsValue("Environment")
		start, _, _ := key.GetIntegerValue("Start")
		d.StartType = uint32(start)
		return nil
	})
	return d, err
}

// Define creates the service or takes it over, and leaves alone whether it starts at boot.
// It sets the display name and the start type itself.
func Define(name string, wanted Definition) error {
	wanted.DisplayName, wanted.StartType = name+mark, mgr.StartManual
	if _, err := Query(name); errors.Is(err, ErrMissing) {
		if err := create(name, wanted); err != nil {
			return err
		}
	}
	present, err := Installed(name)
	if err != nil {
		return err
	}
	if present.StartType == mgr.StartAutomatic {
		wanted.StartType = mgr.StartAutomatic
	}
	if !present.Managed() {
		if err := keepOriginal(name, present); err != nil {
			return err
		}
	}
	return with(name, windows.SERVICE_ALL_ACCESS, func(service *mgr.Service) error {
		if err := change(service, wanted); err != nil {
			return err
		}
		return restartOnFailure(service)
	})
}

func create(name string, d Definition) error {
	manager, err := windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CREATE_SERVICE)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseServiceHandle(manager) }()
	// mgr.CreateService would quote the command line by its own rules.
	handle, err := windows.CreateService(manager, wide(name), wide(d.DisplayName), windows.SERVICE_QUERY_STATUS,
		windows.SERVICE_WIN32_OWN_PROCESS, d.StartType, mgr.ErrorNormal, wide(d.CommandLine),
		nil, nil, wide(d.Needs...), nil, nil)
	if err != nil {
		return err
	}
	return windows.CloseServiceHandle(handle)
}

// wide returns a string, or a list of them, with a second terminator. An empty list clears the one that is set.
func wide(texts ...string) *uint16 {
	return &utf16.Encode([]rune(strings.Join(texts, "\x00") + "\x00\x00"))[0]
}

func change(service *mgr.Service, d Definition) error {
	err := windows.ChangeServiceConfig(service.Handle, windows.SERVICE_NO_CHANGE, d.StartType, windows.SERVICE_NO_CHANGE,
		wide(d.CommandLine), nil, nil, wide(d.Needs...), nil, nil, wide(d.DisplayName))
	if err != nil {
		return err
	}
	return withKey(service.Name, registry.SET_VALUE, func(key registry.Key) error {
		if len(d.Environment) > 0 {
			return key.SetStringsValue("Environment", d.Environment)
		}
		return deleteValue(key, "Environment")
	})
}

func deleteValue(key registry.Key, name string) error {
	if err := key.DeleteValue(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// recovery is the part of a service that says what follows its failure.
type recovery interface {
	SetRecoveryActions(actions []mgr.RecoveryAction, resetSeconds uint32) error
	SetRecoveryActionsOnNonCrashFailures(flag bool) error
}

// restartOnFailure needs only one action, since Windows repeats the last for ever.
func restartOnFailure(service recovery) error {
	actions := []mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: restartDelay}}
	if err := service.SetRecoveryActions(actions, uint32(time.Hour.Seconds())); err != nil {
		return fmt.Errorf("set it to restart after a crash: %w", err)
	}
	// Wine lacks the setting.
	err := service.SetRecoveryActionsOnNonCrashFailures(true)
	if err != nil && !errors.Is(err, windows.ERROR_INVALID_LEVEL) {
		return fmt.Errorf("set it to restart after a failure: %w", err)
	}
	return nil
}

func keepOriginal(name string, original Definition) error {
	encoded, err := json.Marshal(original)
	if err != nil {
		return err
	}
	return withKey(name, registry.SET_VALUE, func(key registry.Key) error {
		return key.SetStringValue(originalValue, string(encoded))
	})
}

// Release deletes a service that Define created, and gives one that it took over its old definition.
func Release(name string) error {
	var saved string
	err := withKey(name, registry.QUERY_VALUE, func(key registry.Key) (err error) {
		saved, _, err = key.GetStringValue(originalValue)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return with(name, windows.DELETE, (*mgr.Service).Delete)
	} else if err != nil {
		return err
	}
	var original Definition
	if err := json.Unmarshal([]byte(saved), &original); err != nil {
		return fmt.Errorf(`HKLM\%s%s: %s is damaged: %w`, servicesKey, name, originalValue, err)
	}
	restore := func(service *mgr.Service) error { return change(service, original) }
	if err := with(name, windows.SERVICE_CHANGE_CONFIG, restore); err != nil {
		return err
	}
	return withKey(name, registry.SET_VALUE, func(key registry.Key) error { return deleteValue(key, originalValue) })
}

// SetStartType says whether a service starts at boot.
func SetStartType(name string, startType uint32) error {
	present, err := Installed(name)
	if err != nil {
		return err
	}
	return with(name, windows.SERVICE_CHANGE_CONFIG, func(service *mgr.Service) error {
		// Wine drops the dependencies unless they are given again.
		return windows.ChangeServiceConfig(service.Handle, windows.SERVICE_NO_CHANGE, startType, windows.SERVICE_NO_CHANGE,
			nil, nil, nil, wide(present.Needs...), nil, nil, nil)
	})
}
