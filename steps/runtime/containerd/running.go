package containerd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Running is the config in the CRI's status. Containerd 2 leaves its image settings out.
type Running struct {
	SystemdCgroup bool
	Containerd    struct {
		DefaultRuntimeName string
		Runtimes           map[string]struct {
			RuntimeType string
			Options     struct{ SystemdCgroup bool }
		}
	}

	all table
}

// ParseRunning reads the JSON of the status.
func ParseRunning(status string) (running Running, err error) {
	all := json.NewDecoder(strings.NewReader(status))
	all.UseNumber()
	if err := cmp.Or(all.Decode(&running.all), json.Unmarshal([]byte(status), &running)); err != nil {
		return running, fmt.Errorf("the CRI's status has no config that can be read: %w", err)
	}
	return running, nil
}

// Driver is the default runtime's.
func (r Running) Driver() string {
	runtime := r.Containerd.Runtimes[r.Containerd.DefaultRuntimeName]
	if runtime.Options.SystemdCgroup || r.SystemdCgroup && runtime.RuntimeType == retiredType {
		return Systemd
	}
	return Cgroupfs
}

// Contradicts returns an error for a setting to which the status gives another value.
func (r Running) Contradicts(settings Settings) error {
	if driver := settings.CgroupDriver; driver != "" && driver != r.Driver() {
		return fmt.Errorf("containerd runs with the cgroup driver %s, not %s", r.Driver(), driver)
	}
	wanted, err := settings.plainSettings()
	cri, _ := lookup[table](wanted, inPlugin(criV2)...)
	walk(without(cri, "registry"), func(path []string, want any) {
		// The status has max_conf_num as maxConfNum.
		keys := slices.Clone(path)
		for i, key := range keys {
			keys[i] = strings.ReplaceAll(key, "_", "")
		}
		if have, _ := lookup[any](r.all, keys...); inUsualForm(have) != "" && missing(want, have, path...) != nil {
			err = fmt.Errorf("containerd runs with another %s than the config's", dotted(path))
		}
	})
	return err
}
