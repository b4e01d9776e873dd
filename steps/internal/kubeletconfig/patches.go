package kubeletconfig

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/kubeadm"
)

var patchesField = config.Field{"kubelet", "patches"}

// patch is one document of a patch file, or one operation of a JSON patch.
type patch func(document) (document, error)

// patched applies the config's patches in the order of their names. It goes on past one that fails.
func (d document) patched(cfg *config.NodeConfig) (_ document, first error) {
	for _, name := range sortedKeys(cfg.Kubelet.Patches) {
		patches, failure := parsePatches(name, cfg.Kubelet.Patches[name])
		for _, apply := range patches {
			if next, err := apply(d); err == nil {
				d = next
			} else {
				failure = cmp.Or(failure, fmt.Errorf("does not apply to the cluster's kubelet-config: %w", err))
			}
		}
		if failure != nil && first == nil {
			first = config.Findings{cfg.Errorf(patchesField.Child(name), "%v", failure)}.Err()
		}
	}
	return d, first
}

func parsePatches(name, content string) (patches []patch, err error) {
	format, err := kubeadm.PatchTypeOf(name)
	for reader := kyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(content))); err == nil; {
		var text []byte
		if text, err = reader.Read(); errors.Is(err, io.EOF) {
			return patches, nil
		} else if err == nil {
			text, err = yaml.YAMLToJSON(text)
		}
		switch {
		case err != nil || bytes.Equal(text, []byte("null")):
		case format == kubeadm.JSONPatch:
			operations, malformed := jsonpatch.DecodePatch(text)
			if malformed != nil {
				err = errors.New("must be a list of operations, each with op and path")
			}
			for _, operation := range operations {
				patches = append(patches, jsonOperation(operation))
			}
		default:
			var top map[string]any
			switch {
			case kjson.Unmarshal(text, &top) != nil:
				err = errors.New("must be a map of kubelet's fields, unless its name has +json")
			case format == kubeadm.MergePatch:
				patches = append(patches, func(d document) (document, error) { d.overlay(top); return d, nil })
			default:
				patches = append(patches, func(d document) (document, error) { return d.mergeStrategically(top) })
			}
		}
	}
	return nil, err
}

func jsonOperation(operation jsonpatch.Operation) patch {
	return func(d document) (_ document, err error) {
		// The library panics on a value that is missing, and on some nulls.
		defer func() {
			if recover() != nil {
				err = fmt.Errorf("its %s has no value, or a null where none can be", operation.Kind())
			}
		}()
		var patched map[string]any
		text, err := json.Marshal(d)
		if err == nil {
			text, err = jsonpatch.Patch{operation}.Apply(text)
		}
		if err == nil {
			err = kjson.Unmarshal(text, &patched)
		}
		if err == nil && patched == nil {
			err = errors.New("it leaves nothing")
		}
		return patched, err
	}
}

// mergeStrategically differs from overlay only by $patch, because no list of kubelet's has a merge key.
func (d document) mergeStrategically(top map[string]any) (document, error) {
	if d == nil || top["$patch"] == "replace" {
		d = document{}
	} else if top["$patch"] == "delete" {
		return document{}, nil
	}
	for _, key := range sortedKeys(top) {
		switch section, isSection := top[key].(map[string]any); {
		case key == "$patch" && top[key] == "replace":
		case strings.HasPrefix(key, "$") && top[key] != "delete":
			return nil, fmt.Errorf("the agent knows no directive but $patch: replace or delete, and this has %s", key)
		case strings.HasPrefix(key, "$"):
		case isSection:
			merged, err := d.section(key).mergeStrategically(section)
			if err != nil {
				return nil, err
			}
			d[key] = map[string]any(merged)
		default:
			d.overlay(document{key: top[key]})
		}
	}
	return d, nil
}

// checkPatches judges what each file says by itself. Whether a JSON patch applies depends on the cluster.
func (c *checker) checkPatches() {
	for _, name := range sortedKeys(c.cfg.Kubelet.Patches) {
		patches, err := parsePatches(name, c.cfg.Kubelet.Patches[name])
		for _, apply := range patches {
			if alone, failure := apply(document{}); failure == nil {
				err = cmp.Or(err, alone.checkTypes())
			}
		}
		if err != nil {
			c.errorf(patchesField.Child(name), "%v", err)
			c.hasBadPatch = true
		}
	}
}

func (d document) checkTypes() error {
	text, err := json.Marshal(d)
	if err == nil {
		err = json.Unmarshal(text, &kubeletv1beta1.KubeletConfiguration{})
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("gives %s a %s, and kubelet takes a value of type %s", wrong.Field, wrong.Value, wrong.Type)
	}
	return err
}
