package steps

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubelet"
)

// Every step that writes needs this one, so a config that cannot work changes nothing.
func preflightStep() step {
	return step{
		name:     stepPreflight,
		summary:  "Check the config against the installed kubelet",
		needs:    []string{stepMetadata},
		plan:     planPreflight,
		validate: func(in *inputs) config.Findings { return append(validateOS(in), validateKubelet(in)...) },
	}
}

// validateOS refuses the settings that the node's OS would ignore.
func validateOS(in *inputs) config.Findings {
	if !in.isWindows() {
		return nil
	}
	return in.Config.CheckForWindows()
}

func validateKubelet(in *inputs) config.Findings {
	var version *kubelet.Version
	if stated, err := kubelet.ParseVersion(in.Config.Kubelet.Version); err == nil {
		version = &stated
	}
	return kubelet.Validate(in.Config, version, in.isWindows())
}

func planPreflight(ctx context.Context, in *inputs) (resource.Plan, error) {
	version, err := in.kubeletVersion(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	findings := kubelet.Validate(in.Config, &version, in.isWindows())
	plan := resource.Plan{Reason: "kubelet " + version.String()}
	alreadySaid := sets.New(validateKubelet(in)...)
	for _, warning := range findings.Warnings() {
		if !alreadySaid.Has(warning) {
			plan.Warn("%s", warning)
		}
	}
	return plan, findings.Err()
}

// kubeletBinary returns where kubelet is, or where it is expected if the image has none.
func (in *inputs) kubeletBinary() (path string, installed bool) {
	candidates := in.kubeletCandidates()
	if i := slices.IndexFunc(candidates, in.Host.Exists); i >= 0 {
		return candidates[i], true
	}
	return candidates[0], false
}

func (in *inputs) kubeletCandidates() []string {
	if in.Config.Kubelet.Path != "" {
		return []string{in.Config.Kubelet.Path}
	}
	return in.paths.KubeletBinaries
}

func (in *inputs) kubeletVersion(ctx context.Context) (kubelet.Version, error) {
	return fact(ctx, in, "kubelet version", func(ctx context.Context) (kubelet.Version, error) {
		if stated := in.Config.Kubelet.Version; stated != "" {
			version, err := kubelet.ParseVersion(stated)
			return version, fault.Default(fault.Usage, err)
		}
		if in.Host.OS != host.Local().OS {
			return kubelet.Version{}, fault.New(fault.Usage, "a %s kubelet cannot be asked for its version on this machine", in.Host.OS).
				Fix("set kubelet.version to the image's, such as 1.34.3")
		}
		path, installed := in.kubeletBinary()
		if !installed {
			return kubelet.Version{}, in.noKubelet()
		}
		version, err := kubelet.InstalledVersion(ctx, in.Host.Files.Locate(path))
		if err != nil {
			return version, fault.New(fault.KubeletStart, "%w", err).Fix("check that %s is a kubelet for this machine, or set kubelet.version", path)
		}
		return version, nil
	})
}

func (in *inputs) noKubelet() error {
	return fault.New(fault.KubeletStart, "there is no kubelet at %s", strings.Join(in.kubeletCandidates(), " or ")).
		Fix("install it in the image or set kubelet.path; to plan without one, set kubelet.version")
}
