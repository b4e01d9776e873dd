package load

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
)

// mergeWithPatches puts the files of kubelet.patchDirectory in its place, so that a revision holds them. A folder that
// is removed after the join still counts, as with kubeadm. One that was never there stays in the config.
func (r *reading) mergeWithPatches(sources []decode.Source) error {
	r.merge(sources)
	dir := r.Config.Kubelet.PatchDirectory
	if !config.IsAbsolute(dir) {
		return nil
	}
	located := absolute(r.locate(dir))
	r.Inputs = append(r.Inputs, located)
	layers, err := r.patchLayers(located)
	if layers != nil {
		r.merge(append(sources, layers...))
	}
	return err
}

func (r *reading) patchLayers(dir string) ([]decode.Source, error) {
	key := configKey + dir
	if _, missing := os.Stat(dir); errors.Is(missing, fs.ErrNotExist) && r.known[key].Layers != nil {
		return r.recallLayers(key)
	} else if errors.Is(missing, fs.ErrNotExist) {
		return nil, nil
	}
	how, err := r.handlingOf(key, r.checkPatches(dir))
	if err != nil {
		return nil, err
	} else if how == takeCopy {
		return r.recallLayers(key)
	}
	files, err := readPatches(dir)
	if err != nil {
		return nil, fault.New(fault.Usage, "cannot read the patches in %s: %w", dir, err)
	}
	layers := []decode.Source{
		decode.Layer(dir, &config.NodeConfig{Kubelet: config.Kubelet{Patches: files}}),
		{Name: dir, Built: parse("kubelet: {patchDirectory: null}")},
	}
	r.keepLayers(key, saved{Exposed: how == readAndCopy}, layers)
	return layers, nil
}

// checkPatches is checkConfig for a tree.
func (l Loaded) checkPatches(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !kubeadm.IsKubeletPatch(entry.Name()) {
			return err
		}
		err = l.checkPath(filepath.Join(dir, path))
		if exposed, is := errors.AsType[*host.Exposed](err); is {
			// The folder itself is there.
			exposed.Missing = nil
		}
		return err
	})
}

// readPatches goes by the files' names, in any folder below dir, as kubeadm does.
func readPatches(dir string) (map[string]string, error) {
	files := map[string]string{}
	return files, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !kubeadm.IsKubeletPatch(entry.Name()) {
			return err
		}
		content, err := plaintext.ReadFile(filepath.Join(dir, path))
		if err == nil {
			content, err = plaintext.Decode(content)
		}
		if earlier, isTwice := files[entry.Name()]; isTwice {
			content = append([]byte(earlier+"\n---\n"), content...)
		}
		files[entry.Name()] = string(content)
		return err
	})
}
