package runtime

import (
	"bytes"
	"context"
	"errors"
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
type containerdSetup struct {
	config    containerd.Config
	resources []resource.Resource
	// unknown is set if there is neither a config nor a containerd whose defaults would hold,
	// and merged if the agent's replaces it.
	unknown, merged bool
}

// cgroupDriver is empty without cgroups, and if neither the config nor the host can tell.
func (s *Steps) cgroupDriver(setup containerdSetup) (driver, decidedIn string) {
	if !s.Host.HasCgroups() || setup.unknown && s.Config.Containerd.CgroupDriver == "" {
		return "", ""
	}
	return setup.config.CgroupDriver()
}

func (s *Steps) changesContainerd() bool {
	c := s.Config.Containerd
	return c.CgroupDriver != "" || c.SandboxImage != "" || len(c.Registries)+len(c.Config) > 0
}

func (s *Steps) containerdSetup(ctx context.Context) (containerdSetup, error) {
	return s.containerd.Get(func() (setup containerdSetup, err error) {
		image, err := s.imageContainerdConfig()
		if err == nil {
			setup.config, err = containerd.LoadFor(ctx, s.Host, s.ContainerdPath(), image.Content)
		}
		if err != nil {
			return setup, fault.New(fault.Runtime, "cannot read containerd's config: %w", err).
				Fix("correct the file in the image")
		}
		if len(image.Content) == 0 {
			_, err := s.Host.Services.Status(ctx, step.ContainerdService)
			setup.unknown = errors.Is(err, host.ErrUnavailable)
		}
		if !s.changesContainerd() {
			return setup, nil
		}
		return s.mergeContainerd(ctx, setup, image)
	})
}

// imageContainerdConfig returns the image's config, as the copy to keep beside a merged one.
// Merging always starts from it, so a setting that is removed gets the image's value back.
func (s *Steps) imageContainerdConfig() (resource.File, error) {
	from := s.ContainerdPath()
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

func (s *Steps) mergeContainerd(
	ctx context.Context, setup containerdSetup, image resource.File,
) (containerdSetup, error) {
	settings, err := s.containerdSettings(ctx)
	if err != nil {
		return setup, err
	}
	if setup.config.HoldsCredentials() {
		image.Mode = 0o600
	}
	if setup.config, setup.merged, err = setup.config.With(settings); err != nil {
		return setup, s.ValueError(fieldContainerd.Child("config"), err)
	}
	files, err := setup.config.RegistryFiles(settings.Registries)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		setup.resources = append(setup.resources, resource.File{Path: path, Content: files[path], Mode: 0o644})
	}
	if err != nil || !setup.merged {
		return setup, err
	}
	content, err := setup.config.Main()
	merged := resource.File{
		Path: s.ContainerdPath(), Content: append([]byte(host.Banner), content...),
		Mode: image.Mode, Restarts: []string{step.ContainerdService}, Mark: host.Banner,
	}
	if setup.config.HoldsCredentials() {
		merged.Mode = 0o600
	}
	// In the plan, not as a check: nothing may be recorded or restarted for a config that is refused.
	if now, _ := s.Host.Files.ReadFile(merged.Path); err == nil && !bytes.Equal(now, merged.Content) {
		err = s.checkContainerdAccepts(ctx, setup.config)
	}
	setup.resources = append(setup.resources, image, merged)
	return setup, err
}

func (s *Steps) containerdSettings(ctx context.Context) (settings containerd.Settings, err error) {
	stated := s.Config.Containerd
	settings = containerd.Settings{
		CgroupDriver: string(stated.CgroupDriver), SandboxImage: stated.SandboxImage,
		Other: stated.Config, Registries: map[string]containerd.Registry{},
	}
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

// checkContainerdAccepts has the installed containerd, if it can be run, decode the config.
func (s *Steps) checkContainerdAccepts(ctx context.Context, merged containerd.Config) error {
	program := s.Host.FindProgram("containerd")
	content, err := merged.Whole()
	if err != nil || program == "" {
		return err
	}
	if err := containerd.Try(ctx, program, content); err != nil {
		return fault.New(fault.Runtime, "containerd refuses the merged config, so its own is unchanged: %w", err).
			Fix("correct containerd.config in %s", s.Config.Where(fieldContainerd.Child("config")))
	}
	return nil
}

func (s *Steps) checkCRILoaded(ctx context.Context) error {
	if err := containerd.CheckCRILoaded(ctx, s.Host); err != nil {
		return fault.New(fault.Runtime, "%w", err).Fix("correct containerd in %s", s.Config.Where(fieldContainerd))
	}
	return nil
}
