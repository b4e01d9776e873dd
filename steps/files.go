package steps

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
)

const stepFiles = "files"

func filesStep() step {
	return step{
		name:     stepFiles,
		summary:  "Write the config's files",
		needs:    []string{stepPreflight},
		before:   []string{stepKubelet},
		plan:     planFiles,
		validate: validateFiles,
	}
}

func planFiles(ctx context.Context, in *inputs) (resource.Plan, error) {
	if len(in.Config.Files) == 0 {
		return resource.Skip("the config lists no files"), nil
	}
	files := make([]resource.File, len(in.Config.Files))
	var group errgroup.Group
	for i := range files {
		group.Go(func() (err error) {
			files[i], err = in.configuredFile(ctx, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	var services []string
	for _, file := range files {
		plan.Add(file)
		services = append(services, file.Restarts...)
	}
	slices.Sort(services)
	for _, name := range slices.Compact(services) {
		// These restart in their own steps, once for all their changes.
		if !slices.Contains([]string{containerdService, dockerService, kubeletService}, name) {
			plan.Add(resource.Service{Name: name, State: resource.Refreshed})
		}
	}
	return plan, nil
}

func (in *inputs) configuredFile(ctx context.Context, index int) (resource.File, error) {
	stated := in.Config.Files[index]
	value, at := fileContent(stated, index)
	content, err := in.bytes(ctx, value, at...)
	if err != nil {
		return resource.File{}, err
	}
	if stated.Base64 {
		if content, err = decodeBase64(content); err != nil {
			return resource.File{}, in.valueError(at, err)
		}
	}
	file := resource.File{Path: stated.Path, Content: content, Owner: stated.Owner}
	usual := fs.FileMode(0o644)
	if stated.IsSecret(content) {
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

func fileContent(file config.File, index int) (config.Value, config.Field) {
	at := config.Field{"files"}.Index(index)
	if file.Secret.IsSet() {
		return file.Secret, at.Child("secret")
	}
	return file.Content, at.Child("content")
}

func decodeBase64(encoded []byte) ([]byte, error) {
	text, err := plaintext.Decode(encoded)
	if err == nil {
		text, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(string(text)), ""), "="))
	}
	if err != nil {
		return nil, errors.New("is not base64, though base64 is true")
	}
	return text, nil
}

func validateFiles(in *inputs) config.Findings {
	cfg := in.Config
	var found config.Findings
	within := func(path, dir string) bool {
		return strings.HasPrefix(in.Host.Key(path+"/x"), strings.TrimSuffix(in.Host.Key(dir+"/x"), "x"))
	}
	clashes := clashingFiles(in.Host.Layout, cfg.Files)
	for i, file := range cfg.Files {
		at := config.Field{"files"}.Index(i).Child("path")
		clash, isClash := clashes[i]
		switch {
		case file.Path == "":
		case !in.Host.IsAbs(file.Path) || in.Host.Join(file.Path) != file.Path || in.Host.Dir(file.Path) == file.Path || strings.ContainsAny(file.Path, "\n\x00"):
			found = append(found, cfg.Errorf(at, "must be a file's absolute path, with no .., doubled separator or separator at its end"))
		case in.Host.Misreads(file.Path):
			found = append(found, cfg.Errorf(at, "would be taken for another file: no name may end in a dot or a space, or be a device's, such as NUL"))
		case within(file.Path, in.paths.StateDir):
			found = append(found, cfg.Errorf(at, "is inside the agent's own state; choose another folder"))
		case within(file.Path, "/proc") || within(file.Path, "/sys"):
			found = append(found, cfg.Errorf(at, "belongs to the kernel; use sysctls or a hook"))
		case isClash:
			found = append(found, cfg.Errorf(at, "clashes with %s, the path of files[%d]", cfg.Files[clash].Path, clash))
		}
		if value, at := fileContent(file, i); file.Base64 && value.IsInline() {
			encoded, _ := config.Resolver{}.Bytes(context.Background(), value)
			if _, err := decodeBase64(encoded); err != nil {
				found = append(found, cfg.Errorf(at, "%v", err))
			}
		}
	}
	return found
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
