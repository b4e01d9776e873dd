package runtime

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/runtime/containerd"
	"azure-node-agent/steps/step"
)

var fieldContainerd = config.Field{"containerd"}

// containerdSetup is the config that containerd has once the step is done, and the way there.
// Its driver has no name without cgroups, and if neither the config nor the host can tell.
type containerdSetup struct {
	containerd.Merged
	resources []resource.Resource
	// flaw is in the image's config.
	flaw string
}

// containerdPlaces are where the image has containerd.
type containerdPlaces struct {
	unit containerd.Unit
	// program is empty if there is none to run.
	program string
	// source is the image's config, and target is where a merged one goes.
	source, target string
}

func (s *Steps) findContainerd() containerdPlaces {
	found := containerdPlaces{unit: containerd.ReadUnit(s.Host.Files)}
	found.program = s.Host.FindProgram(cmp.Or(found.unit.Program, "containerd"))
	found.source = cmp.Or(s.Config.Containerd.ConfigFile, found.unit.Config, s.Paths.ContainerdConfig)
	found.target = found.source
	if found.source == found.unit.Config && containerd.BelongsToImage(found.source) {
		found.target = s.Paths.ContainerdConfig
	}
	return found
}

func (s *Steps) changesContainerd() bool {
	c := s.Config.Containerd
	return c.CgroupDriver != "" || c.SandboxImage != "" || len(c.Registries)+len(c.Config) > 0
}

func (s *Steps) containerdSetup(ctx context.Context) (containerdSetup, error) {
	return s.containerd.Get(func() (setup containerdSetup, _ error) {
		at := s.findContainerd()
		image, err := s.imageContainerdConfig(at.source)
		if err == nil {
			setup.Config, err = containerd.Load(s.Host.Files, at.program, at.source, image.Content)
		}
		if err != nil {
			return setup, unreadableConfig(err)
		}
		if len(image.Content) == 0 && !s.changesContainerd() {
			// A folder has no containerd whose defaults would hold.
			if _, err := s.Host.Services.Status(ctx, step.ContainerdService); errors.Is(err, host.ErrUnavailable) {
				return setup, nil
			}
		}
		if setup.flaw = setup.Flaw(); setup.HoldsCredentials() {
			image.Mode = 0o600
		}
		if setup.Merged, err = s.mergeContainerd(ctx, setup.Config, at); err != nil {
			return setup, err
		}
		if !s.Host.HasCgroups() {
			setup.Driver.Name = ""
		}
		setup.resources = containerdFiles(setup.Merged, image, at)
		return setup, nil
	})
}

func withFlaw(err error, flaw string) error {
	if flaw == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, flaw)
}

func unreadableConfig(err error) error {
	return fault.New(fault.Runtime, "cannot read containerd's config: %w", err).Fix("correct the file in the image")
}

// imageContainerdConfig returns the image's config, as the copy to keep beside a merged one.
// Merging always starts from it, so a setting that is removed gets the image's value back.
func (s *Steps) imageContainerdConfig(from string) (resource.File, error) {
	kept := resource.File{Path: from + ".image", Mode: 0o644}
	if content, _ := s.Host.Files.ReadFile(from); bytes.HasPrefix(content, []byte(host.Banner)) &&
		s.Host.Exists(kept.Path) {
		from = kept.Path
	}
	info, err := s.Host.Files.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return kept, nil
	}
	if info.Private() {
		kept.Mode = 0o600
	}
	kept.Content, err = s.Host.Files.ReadFile(from)
	return kept, err
}

// mergeContainerd is part of the plan, not a check: nothing may be recorded or restarted for a config that is refused.
func (s *Steps) mergeContainerd(
	ctx context.Context, image containerd.Config, at containerdPlaces,
) (containerd.Merged, error) {
	settings, err := s.containerdSettings(ctx)
	if err != nil {
		return containerd.Merged{}, err
	}
	if _, replaced := settings.Other["disabled_plugins"]; !replaced && image.DisablesCRI() != "" {
		return containerd.Merged{}, requireCRI(image)
	}
	if s.Host.HasCgroups() {
		settings.DefaultDriver = s.defaultDriver()
	}
	written, _ := s.Host.Files.ReadFile(at.target)
	written, ours := bytes.CutPrefix(written, []byte(host.Banner))
	if !ours {
		written = nil
	}
	merged, err := image.Merge(ctx, settings, at.target, written)
	switch {
	case err == nil:
		return merged, nil
	case errors.Is(err, containerd.ErrImage):
		return merged, fault.New(fault.Runtime, "%w", withFlaw(err, image.Flaw())).Fix("correct %s in the image", at.source)
	}
	return merged, s.containerdFault(err)
}

func (s *Steps) containerdFault(err error) error {
	if !s.changesContainerd() {
		return fault.New(fault.Runtime, "%w", err).Fix("correct containerd's config in the image")
	}
	return fault.New(fault.Runtime, "%w", err).Fix("correct %s", s.PlaceOf(fieldContainerd))
}

func containerdFiles(merged containerd.Merged, image resource.File, at containerdPlaces) (files []resource.Resource) {
	for _, path := range slices.Sorted(maps.Keys(merged.RegistryFiles)) {
		files = append(files, resource.File{Path: path, Content: merged.RegistryFiles[path], Mode: 0o644})
	}
	if merged.Content == nil {
		return files
	}
	main := resource.File{
		Path: at.target, Content: append([]byte(host.Banner), merged.Content...),
		Mode: image.Mode, Restarts: []string{step.ContainerdService}, Mark: host.Banner,
	}
	if merged.Private {
		main.Mode = 0o600
	}
	if at.target == at.source {
		return append(files, image, main)
	}
	dropIn := step.SettingsFile(containerd.DropIn, at.unit.Using(at.target)...)
	dropIn.Restarts = main.Restarts
	return append(files, main, dropIn)
}

// statedSettings are those that need no value resolved, and so have no registries.
func (s *Steps) statedSettings() containerd.Settings {
	stated := s.Config.Containerd
	return containerd.Settings{
		CgroupDriver: string(stated.CgroupDriver), SandboxImage: stated.SandboxImage,
		Other: stated.Config, Registries: map[string]containerd.Registry{},
	}
}

func (s *Steps) containerdSettings(ctx context.Context) (_ containerd.Settings, err error) {
	stated, settings := s.Config.Containerd, s.statedSettings()
	for _, name := range slices.Sorted(maps.Keys(stated.Registries)) {
		from, at := stated.Registries[name], fieldContainerd.Child("registries", name)
		registry := containerd.Registry{Mirrors: from.Mirrors, SkipVerify: from.SkipVerify, Username: from.Username}
		if from.CA.IsSet() {
			registry.CA, err = s.PEM(ctx, from.CA, at.Child("ca")...)
		}
		if err == nil && from.Password.IsSet() {
			registry.Password, err = s.Secret(ctx, from.Password, at.Child("password")...)
		}
		if err != nil {
			return settings, err
		}
		settings.Registries[name] = registry
	}
	return settings, nil
}
