package containerd

import (
	"context"
	"errors"
	"fmt"
)

// request is what the settings come to on one image.
type request struct {
	wanted table
	// dropsHostTables is set if what the config says of registries' hosts moves to files.
	dropsHostTables bool
	files           map[string][]byte
}

// requestFor is for a containerd that now has the settings now.
func (c Config) requestFor(settings Settings, now table, configDir string) (request, error) {
	wanted, err := settings.plainSettings()
	if err != nil {
		return request{}, err
	}
	r := request{wanted: c.wantDriver(convert(wanted, now), now, settings)}
	err = r.addRegistries(now, settings.Registries, configDir)
	return r, err
}

// try takes a candidate only if containerd heeds all of the request in it.
func (r request) try(ctx context.Context, candidate Config) (Merged, error) {
	effective, err := candidate.ask(ctx)
	if err != nil {
		return Merged{}, fmt.Errorf("containerd refuses the merged config, so its own is unchanged: %w", err)
	}
	if err := r.unmet(effective); err != nil {
		return Merged{}, err
	}
	content, err := encode(candidate.main())
	return r.result(candidate, effective, content), err
}

func (r request) result(config Config, effective table, content []byte) Merged {
	return Merged{config, config.driverIn(effective), content, holdsCredentials(effective), r.files}
}

func (r request) applyTo(t table) table {
	wanted := convert(r.wanted, t)
	if t = overlay(t, wanted); r.dropsHostTables {
		t = withoutHostTables(t)
	}
	// Containerd 1 forgets runc's type once runc has a table.
	runc := []string{"containerd", "runtimes", "runc"}
	if _, touched := lookup[table](wanted, inCRI(t, runc...)...); touched && typeOf(t, runc) == "" {
		t = set(t, append(inCRI(t, runc...), "runtime_type"), runcType)
	}
	return t
}

// unmet names a setting that is not in effect. It shows no value, which may be a password.
func (r request) unmet(effective table) error {
	if path := missing(convert(r.wanted, effective), effective); path != nil {
		return fmt.Errorf("containerd ignores %s", dotted(path))
	}
	if r.dropsHostTables && hostsIn(effective).any() {
		return errors.New("containerd still has registry.mirrors, and so reads no hosts.toml")
	}
	return nil
}

// disablesAs reports whether the config needs no change in which plugins it disables.
func (r request) disablesAs(c Config) bool {
	wanted, stated := r.wanted["disabled_plugins"]
	return !stated || missing(wanted, c.estimate()["disabled_plugins"], "disabled_plugins") == nil
}
