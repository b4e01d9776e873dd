package system

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

func (s *Steps) Files() step.Step {
	return step.Step{
		Name:     step.Files,
		Summary:  "Write the config's files",
		Needs:    []string{step.Preflight},
		Before:   []string{step.Kubelet},
		Plan:     s.planFiles,
		Validate: s.validateFiles,
	}
}

func (s *Steps) planFiles(ctx context.Context) (resource.Plan, error) {
	if len(s.Config.Files) == 0 {
		return resource.Skip("the config lists no files"), nil
	}
	files := make([]resource.File, len(s.Config.Files))
	var group errgroup.Group
	for i := range files {
		group.Go(func() (err error) {
			files[i], err = s.configuredFile(ctx, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return resource.Plan{}, err
	}
	plan, services := resource.Plan{}, sets.New[string]()
	for _, file := range files {
		plan.Add(file)
		services.Insert(file.Restarts...)
	}
	// These restart in their own steps, once for all their changes.
	for _, name := range sets.List(services.Delete(step.ContainerdService, step.DockerService, step.KubeletService)) {
		plan.Add(resource.Service{Name: name, State: resource.Refreshed})
	}
	return plan, nil
}

func (s *Steps) configuredFile(ctx context.Context, index int) (resource.File, error) {
	stated := s.Config.Files[index]
	content, err := s.FileContent(ctx, index)
	if err != nil {
		return resource.File{}, err
	}
	file := resource.File{Path: stated.Path, Content: content, Owner: stated.Owner}
	usual := fs.FileMode(0o644)
	if file.Secrecy = resource.NotSecret; stated.IsSecret(content) {
		file.Secrecy = resource.Secret
		// A hook that reads the file may print it.
		hidden := secret.New(strings.TrimSpace(string(content)))
		usual, file.Show = 0o600, func([]byte) string { return fmt.Sprintln(hidden) }
	}
	file.Mode = cmp.Or(stated.Permissions(), usual)
	for _, name := range stated.Restarts {
		file.Restarts = append(file.Restarts, strings.TrimSuffix(name, ".service"))
	}
	return file, nil
}

func (s *Steps) validateFiles(found *step.Findings) {
	cfg := s.Config
	within := func(path, dir string) bool {
		return strings.HasPrefix(s.Host.Key(path+"/x"), strings.TrimSuffix(s.Host.Key(dir+"/x"), "x"))
	}
	clashes, owners := clashingFiles(s.Host.Layout, cfg.Files), s.ownedPaths()
	for i, file := range cfg.Files {
		at := config.Field{"files"}.Index(i).Child("path")
		clash, isClash := clashes[i]
		switch {
		case file.Path == "":
		case !s.Host.IsAbs(file.Path) || s.Host.Join(file.Path) != file.Path || s.Host.Dir(file.Path) == file.Path ||
			strings.ContainsAny(file.Path, "\n\x00"):
			found.Errorf(at, "must be a file's absolute path, with no .., doubled separator or separator at its end")
		case s.Host.IsAlias(file.Path):
			found.Errorf(at,
				"would be taken for another file: no name may end in a dot or a space, or be a device's, such as NUL")
		case within(file.Path, s.Paths.StateDir):
			found.Errorf(at, "is inside the agent's own state; choose another folder")
		case within(file.Path, "/proc") || within(file.Path, "/sys"):
			found.Errorf(at, "belongs to the kernel; use sysctls or a hook")
		case owners[s.Host.Key(file.Path)] != "":
			found.Errorf(at, "%s is written by step %s; use that step's own settings, or choose another path",
				file.Path, owners[s.Host.Key(file.Path)])
		case isClash:
			found.Errorf(at, "clashes with %s, the path of files[%d]", cfg.Files[clash].Path, clash)
		}
		if value, at := s.FileSource(i); file.Base64 && value.IsInline() {
			encoded, _ := config.Resolver{}.Bytes(context.Background(), value)
			if _, err := facts.DecodeBase64(encoded); err != nil {
				found.Errorf(at, "%v", err)
			}
		}
	}
}

// clashingFiles maps the index of a file to that of an earlier one at, above or below its path.
func clashingFiles(layout host.Layout, files []config.File) map[int]int {
	clashes, fileAt, fileBelow := map[int]int{}, map[string]int{}, map[string]int{}
	for i, file := range files {
		path := layout.Key(file.Path)
		if !layout.IsAbs(path) || layout.Dir(path) == path {
			continue
		}
		if other, taken := fileBelow[path]; taken {
			clashes[i] = other
		}
		for dir := path; dir != layout.Dir(dir); dir = layout.Dir(dir) {
			if other, taken := fileAt[dir]; taken {
				clashes[i] = other
			}
			if _, taken := fileBelow[dir]; !taken {
				fileBelow[dir] = i
			}
		}
		fileAt[path] = i
	}
	return clashes
}
