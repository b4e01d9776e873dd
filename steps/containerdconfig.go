package steps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/internal/containerd"
)

var fieldContainerd = config.Field{"containerd"}

// containerdSetup is the config that containerd has once the step is done, and the way there.
type containerdSetup struct {
	config    containerd.Config
	resources []resource.Resource
	// exists is set if the image has a config, and merged if the agent's replaces it.
	exists, merged bool
}

// cgroupDriver is empty without cgroups, and in a folder that has no containerd config to judge by.
func (s containerdSetup) cgroupDriver(in *inputs) (driver, decidedIn string) {
	if !in.Host.HasCgroups() || !s.exists && !in.Host.Live() && in.Config.Containerd.CgroupDriver == "" {
		return "", ""
	}
	return s.config.CgroupDriver()
}

func (in *inputs) containerdPath() string {
	return cmp.Or(in.Config.Containerd.ConfigFile, in.paths.ContainerdConfig)
}

func (in *inputs) changesContainerd() bool {
	c := in.Config.Containerd
	return c.CgroupDriver != "" || c.SandboxImage != "" || len(c.Registries)+len(c.Config) > 0
}

func (in *inputs) containerdSetup(ctx context.Context) (containerdSetup, error) {
	return fact(ctx, in, "containerd", func(ctx context.Context) (setup containerdSetup, err error) {
		image, err := in.imageContainerdConfig()
		if err == nil {
			setup.config, err = containerd.Load(in.Host.Files, in.containerdPath(), image.Content)
		}
		if err != nil {
			return setup, fault.New(fault.Runtime, "cannot read containerd's config: %w", err).Fix("correct the file in the image")
		}
		setup.exists = len(image.Content) > 0
		setup.config.MergesPlugins = setup.config.Version() >= 3 || setup.config.DependsOnRelease() && in.hasContainerd2(ctx)
		if !in.changesContainerd() {
			return setup, nil
		}
		return in.mergeContainerd(ctx, setup, image)
	})
}

// imageContainerdConfig returns the image's config, as the copy to keep beside a merged one.
// Merging always starts from it, so a setting that is removed gets the image's value back.
func (in *inputs) imageContainerdConfig() (resource.File, error) {
	from := in.containerdPath()
	kept := resource.File{Path: from + ".image", Mode: 0o644}
	if content, _ := in.Host.Files.ReadFile(from); bytes.HasPrefix(content, []byte(host.Banner)) && in.Host.Exists(kept.Path) {
		from = kept.Path
	}
	info, err := in.Host.Files.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return kept, nil
	}
	if info.Private() {
		kept.Mode = 0o600
	}
	kept.Content, err = in.Host.Files.ReadFile(from)
	return kept, err
}

func (in *inputs) mergeContainerd(ctx context.Context, setup containerdSetup, image resource.File) (containerdSetup, error) {
	settings, err := in.containerdSettings(ctx)
	if err != nil {
		return setup, err
	}
	if setup.config.HoldsCredentials() {
		image.Mode = 0o600
	}
	if setup.config, setup.merged, err = setup.config.With(settings); err != nil {
		return setup, in.valueError(fieldContainerd.Child("config"), err)
	}
	files, err := setup.config.RegistryFiles(settings.Registries)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		setup.resources = append(setup.resources, resource.File{Path: path, Content: files[path], Mode: 0o644})
	}
	if err != nil || !setup.merged {
		return setup, err
	}
	content, err := setup.config.Main()
	merged := resource.File{Path: in.containerdPath(), Content: append([]byte(host.Banner), content...), Mode: image.Mode, Restarts: []string{containerdService}}
	if setup.config.HoldsCredentials() {
		merged.Mode = 0o600
	}
	// In the plan, not as a check: nothing may be recorded or restarted for a config that is refused.
	if now, _ := in.Host.Files.ReadFile(merged.Path); err == nil && in.Host.Live() && !bytes.Equal(now, merged.Content) {
		err = in.checkContainerdAccepts(ctx, setup.config)
	}
	setup.resources = append(setup.resources, image, merged)
	return setup, err
}

func (in *inputs) containerdSettings(ctx context.Context) (settings containerd.Settings, err error) {
	stated := in.Config.Containerd
	settings = containerd.Settings{
		CgroupDriver: string(stated.CgroupDriver), SandboxImage: stated.SandboxImage,
		Other: stated.Config, Registries: map[string]containerd.Registry{},
	}
	for _, name := range slices.Sorted(maps.Keys(stated.Registries)) {
		from, at := stated.Registries[name], fieldContainerd.Child("registries", name)
		registry := containerd.Registry{Mirrors: from.Mirrors, SkipVerify: from.SkipVerify, Username: from.Username}
		if from.CA.IsSet() {
			registry.CA, err = in.pem(ctx, from.CA, at.Child("ca")...)
		}
		if err == nil && from.Password.IsSet() {
			registry.Password, err = in.secret(ctx, from.Password, at.Child("password")...)
		}
		if err != nil {
			return settings, err
		}
		settings.Registries[name] = registry
	}
	return settings, nil
}

var containerd1 = regexp.MustCompile(` v?1\.\d`)

func (in *inputs) hasContainerd2(ctx context.Context) bool {
	if !in.Host.Live() {
		return false
	}
	version, err := command.Run(ctx, toolTimeout, []string{findProgram("containerd"), "--version"})
	return err == nil && !containerd1.MatchString(version)
}

// checkContainerdAccepts has the installed containerd decode the config.
func (in *inputs) checkContainerdAccepts(ctx context.Context, merged containerd.Config) error {
	program := findProgram("containerd")
	content, err := merged.Whole()
	if err != nil || program == "" {
		return err
	}
	if err := containerd.Try(ctx, program, content); err != nil {
		return fault.New(fault.Runtime, "containerd refuses the merged config, so its own is unchanged: %w", err).
			Fix("correct containerd.config in %s", in.Config.Where(fieldContainerd.Child("config")))
	}
	return nil
}

var pluginFailure = regexp.MustCompile(`(?m)^\s*Message:\s*(.+)$`)

// checkCRILoaded finds settings with which containerd runs on, but without serving kubelet.
func (in *inputs) checkCRILoaded(ctx context.Context) error {
	ctr := findProgram("ctr")
	if ctr == "" {
		return nil
	}
	listing, err := command.Run(ctx, toolTimeout, []string{ctr, "plugins", "ls", "--detailed", "id==cri"})
	if failure := pluginFailure.FindStringSubmatch(listing); failure != nil {
		err = errors.New(strings.TrimSpace(failure[1]))
	}
	if err != nil {
		return fault.New(fault.Runtime, "containerd's CRI plugin did not load: %w", err).Fix("correct containerd in %s", in.Config.Where(fieldContainerd))
	}
	return nil
}
