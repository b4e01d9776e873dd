package config

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const linuxOnly = "applies only to Linux: remove it from a Windows node's config"

// worksOnWindows lists the settings, without list indexes and map keys, that have their effect on
// Windows. Any other is refused there, so a new one cannot be ignored unnoticed.
func worksOnWindows() []string {
	return strings.Fields(`apiVersion kind role trustedCAs successMarker
		node.name node.ips node.ipFamilies node.labels node.taints
		cluster.apiServer cluster.ca cluster.apiServerCert cluster.dnsIP
		credentials.clientCert credentials.clientKey
		discovery.bootstrapToken.token discovery.bootstrapToken.apiServerEndpoint discovery.bootstrapToken.caCertHashes
		discovery.bootstrapToken.unsafeSkipCAVerification discovery.file.kubeConfigPath discovery.tlsBootstrapToken discovery.timeout
		kubelet.version kubelet.path kubelet.flags kubelet.config kubelet.waitFor kubelet.waitTimeout kubelet.unmanaged
		cloudProvider.write cloudProvider.readSecret cloudProvider.config cloudProvider.clientCert cloudProvider.environment
		imds.endpoint imds.timeout imds.disabled
		keyVault.identity keyVault.allowedHosts keyVault.timeout
		containerd.configFile containerd.sandboxImage containerd.config
		files.path files.content files.secret files.base64 files.mode files.restarts
		hooks.name hooks.command hooks.env hooks.secretEnv hooks.after hooks.before hooks.timeout
		daemon.repairDrift daemon.resync daemon.metricsFile`)
}

// refusedOnWindows gives the reason for each setting, or whole section, that does not.
func refusedOnWindows() map[string]string {
	return map[string]string{
		"controlPlane":            linuxOnly,
		"host":                    linuxOnly,
		"sysctls":                 linuxOnly,
		"kernelModules":           linuxOnly,
		"containerd.cgroupDriver": linuxOnly,
		"network":                 "applies only to Linux: on Windows, set the pod network up in the image, or with files and hooks",
		"proxy":                   "applies only to Linux: on Windows, set HTTP_PROXY, HTTPS_PROXY and NO_PROXY for the whole machine in the image",
		"kubelet.reserve":         "applies only to Linux: on Windows, give the amounts in kubelet.config.kubeReserved",
		"containerd.registries":   "applies only to Linux: on Windows, write hosts.toml with files, and name its folder in containerd.config",
		"files.owner":             "applies only to Linux: on Windows, the mode says whether all users may read a file, or only administrators",
	}
}

// windowsRefusal returns "" for a setting that is neither refused nor in a section that is.
func windowsRefusal(setting string) string {
	for name, reason := range refusedOnWindows() {
		if setting == name || strings.HasPrefix(setting, name+".") {
			return reason
		}
	}
	return ""
}

// CheckForWindows returns an error for each setting that would not work on a Windows node.
func (c *NodeConfig) CheckForWindows() Findings {
	var found Findings
	if c.Role == RoleControlPlane {
		found = append(found, c.Errorf(Field{"role"}, "must be worker on Windows: a control plane runs only on Linux"))
	}
	works := worksOnWindows()
	eachSetting(reflect.ValueOf(c), nil, "", func(v reflect.Value, at Field, setting string) {
		isEmpty := v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
		if !isEmpty && !slices.Contains(works, setting) {
			found = append(found, c.Errorf(at, "%s", cmp.Or(windowsRefusal(setting), linuxOnly)))
		}
	})
	found = append(found, c.checkWindowsPaths()...)
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return found
}

// eachSetting visits the fields that are not sections, or lists of sections, themselves.
func eachSetting(v reflect.Value, at Field, setting string, visit func(v reflect.Value, at Field, setting string)) {
	switch t := v.Type(); {
	case isSection(t):
		for _, m := range membersOf(t) {
			eachSetting(v.FieldByIndex(m.index), at.Child(m.name), strings.TrimPrefix(setting+"."+m.name, "."), visit)
		}
	case t.Kind() == reflect.Pointer && isSection(t.Elem()):
		if !v.IsNil() {
			eachSetting(v.Elem(), at, setting, visit)
		}
	case t.Kind() == reflect.Slice && isSection(t.Elem()):
		for i := range v.Len() {
			eachSetting(v.Index(i), at.Index(i), setting, visit)
		}
	default:
		visit(v, at, setting)
	}
}

func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && t != valueType }

var windowsPath = regexp.MustCompile(`^[A-Za-z]:[\\/][^<>:"|?*\x00-\x1f]*$`)

// checkWindowsPaths looks at the paths that the node will use, not at those that the config is read from.
func (c *NodeConfig) checkWindowsPaths() (found Findings) {
	check := func(at Field, path string) {
		if path != "" && !windowsPath.MatchString(path) {
			found = append(found, c.Errorf(at, `must be a Windows path: a drive, as in C:\k\NAME, and then none of < > : " | ? *`))
		}
	}
	check(Field{"successMarker"}, c.SuccessMarker)
	check(Field{"kubelet", "path"}, c.Kubelet.Path)
	check(Field{"containerd", "configFile"}, c.Containerd.ConfigFile)
	check(Field{"daemon", "metricsFile"}, c.Daemon.MetricsFile)
	for _, key := range []string{"aadClientCertPath", "aadFederatedTokenFile"} {
		var path string
		_ = json.Unmarshal(c.CloudProvider.Config[key].JSON, &path)
		check(Field{"cloudProvider", "config", key}, path)
	}
	for i, file := range c.Files {
		// The files step refuses a path that has no drive.
		if len(file.Path) > 1 && file.Path[1] == ':' {
			check(Field{"files"}.Index(i).Child("path"), file.Path)
		}
	}
	for i, hook := range c.Hooks {
		if len(hook.Command) > 0 && strings.HasPrefix(hook.Command[0], "/") {
			check(Field{"hooks"}.Index(i).Child("command"), hook.Command[0])
		}
	}
	return found
}
