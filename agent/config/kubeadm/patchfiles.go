package kubeadm

import (
	"errors"
	"regexp"
)

// PatchType is the format of a patch file.
type PatchType string

// The formats.
const (
	StrategicPatch PatchType = "strategic"
	MergePatch     PatchType = "merge"
	JSONPatch      PatchType = "json"
)

var (
	kubeletPatch = regexp.MustCompile(`^kubeletconfiguration.*\.(json|yaml)$`)
	patchType    = regexp.MustCompile(`^[^.+]*(\+(json|merge|strategic)?)?`)
)

// IsKubeletPatch reports whether kubeadm takes a file of this name for a patch of kubelet's config.
func IsKubeletPatch(name string) bool { return kubeletPatch.MatchString(name) }

// PatchTypeOf reads a patch file's name.
func PatchTypeOf(name string) (PatchType, error) {
	switch match := patchType.FindStringSubmatch(name); {
	case !IsKubeletPatch(name) || match[1] == "+":
		return "", errors.New("must be named kubeletconfiguration[SUFFIX][+strategic|+merge|+json].yaml, or .json")
	case match[2] == "":
		return StrategicPatch, nil
	default:
		return PatchType(match[2]), nil
	}
}
