package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// Settings is what to change in the image's config.
type Settings struct {
	CgroupDriver, SandboxImage string
	// DefaultDriver is for a config in which nothing chooses one.
	DefaultDriver string
	Registries    map[string]Registry
	// Other is a tree of JSON values, with plugins and settings named as in any format.
	Other map[string]any
}

// plainSettings returns those that mean the same whatever the image has.
func (s Settings) plainSettings() (table, error) {
	// A trip through TOML gives the values the types that the image's have.
	encoded, err := encode(s.Other)
	if err != nil {
		return nil, err
	}
	wanted, err := parse("containerd.config", encoded)
	if err != nil {
		return nil, err
	}
	wanted = convert(withFullNames(wanted), nil)
	if s.SandboxImage != "" {
		put(wanted, s.SandboxImage, inPlugin(criV2, "sandbox_image")...)
	}
	return wanted, nil
}

// Merged is a config with the settings in effect.
type Merged struct {
	Config
	Driver Driver
	// Content is the main file's, and nil if the image's will do.
	Content []byte
	// Private says that a registry's login or header is among the settings.
	Private bool
	// RegistryFiles are by path. Containerd reads them at each pull.
	RegistryFiles map[string][]byte
}

// ErrImage marks a fault in the config that the settings were to be merged into.
var ErrImage = errors.New("containerd refuses its config")

// Merge lays the settings over the config, for the file at target. What is written there now was
// tried when it was written, so containerd is not asked about it again.
//
// It changes as little as will do: nothing; or the main file; or, where an import or the format is
// in the way, it starts from the one table that containerd makes of all the files.
func (c Config) Merge(ctx context.Context, settings Settings, target string, written []byte) (_ Merged, err error) {
	image := c
	if _, replaced := settings.Other["disabled_plugins"]; replaced {
		image = c.withAllPlugins()
	}
	askImage := sync.OnceValues(func() (table, error) { return image.askAsImage(ctx) })
	now := image.estimate()
	if !c.plain() {
		if now, err = askImage(); err != nil {
			return Merged{}, err
		}
	}
	r, err := c.requestFor(settings, now, path.Dir(target))
	if err != nil {
		return Merged{}, err
	}
	if r.unmet(now) == nil && len(settings.Other) == 0 {
		return r.result(c, now, nil), nil
	}
	edited := c.withMain(r.applyTo(c.mainAt(target)))
	if edited.isWritten(written) && c.plain() && r.unmet(edited.estimate()) == nil {
		return r.result(edited, edited.estimate(), written), nil
	}

	effective, err := askImage()
	if err != nil {
		return Merged{}, err
	}
	if err := c.refuseUnknownPlugins(r.wanted, effective); err != nil {
		return Merged{}, err
	}
	whole := Config{[]file{{target, r.applyTo(effective)}}, c.program}
	switch {
	case r.unmet(now) == nil && r.unmet(effective) == nil && r.disablesAs(c):
		return r.result(c, effective, nil), nil
	case whole.isWritten(written):
		return r.result(whole, whole.main(), written), nil
	case formatOf(c.main()) == 1 && !c.plain() && c.program != "":
		// In another format, settings that containerd now ignores would come into effect.
		return r.try(ctx, whole)
	}
	if merged, err := r.try(ctx, edited); err == nil {
		return merged, nil
	}
	return r.try(ctx, whole)
}

func (c Config) askAsImage(ctx context.Context) (table, error) {
	effective, err := c.ask(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrImage, err)
	}
	return effective, nil
}

// withAllPlugins is for asking about the settings of plugins that are now disabled.
func (c Config) withAllPlugins() Config {
	c.files = slices.Clone(c.files)
	for i, f := range c.files {
		c.files[i].settings = without(f.settings, "disabled_plugins")
	}
	return c
}

// mainAt returns the main file's settings as they must read at target.
func (c Config) mainAt(target string) table {
	main, source := raised(c.main()), c.files[0].path
	var imports []any
	for _, pattern := range texts(main, "imports") {
		imports = append(imports, importPath(source, pattern))
	}
	if target == source || imports == nil {
		return main
	}
	// A config that containerd has printed imports itself.
	return set(main, []string{"imports"}, slices.DeleteFunc(imports, func(name any) bool { return name == source }))
}

func (c Config) isWritten(written []byte) bool {
	content, err := encode(c.main())
	return err == nil && bytes.Equal(content, written)
}

// refuseUnknownPlugins finds what a try cannot, since containerd 2 prints back the table of any name.
func (c Config) refuseUnknownPlugins(wanted, effective table) error {
	known := pluginsOf(effective)
	for _, name := range slices.Sorted(maps.Keys(pluginsOf(convert(wanted, effective)))) {
		switch {
		case known[name] != nil:
		case !strings.Contains(name, "."):
			return fmt.Errorf("plugin %q needs its full name, such as %q", name, criV2)
		case c.program != "" && name != imagesV3:
			return fmt.Errorf("this containerd has no plugin %q that takes settings", name)
		}
	}
	return nil
}

// Ignored returns an error if containerd, started with the config, would not heed all of Other.
func (c Config) Ignored(ctx context.Context, settings Settings) error {
	wanted, err := settings.plainSettings()
	if err != nil {
		return err
	}
	effective, err := c.askAsImage(ctx)
	if err != nil {
		return err
	}
	// What it says of registries' hosts may have moved to files.
	return request{wanted: withoutHostTables(wanted)}.unmet(effective)
}
