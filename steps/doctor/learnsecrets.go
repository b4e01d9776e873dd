package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/proxy"
)

var (
	// credentialSetting also finds the secrets of a file that is too damaged to parse.
	credentialSetting = regexp.MustCompile(`(?im)(?:secret|password|passwd|token|\bauth|[_-]key|key-data|apikey)["']?` +
		`[ \t]*[:=][ \t]*(?:"((?:[^"\\\n]|\\.)+)|'([^'\n]+)|([^\s"'{\[]\S*))`)
	urlWithUser = regexp.MustCompile(`\w+://[^\s"/]+@[^\s"]+`)
)

// LearnSecrets makes secret.Redact hide the secrets that the config refers to, and those in the
// node's private files. The config may be nil. It returns why any could not be read.
func LearnSecrets(ctx context.Context, options facts.Options, managed []string) (unread []error) {
	in := facts.New(options)
	paths := append(slices.Clone(managed), in.Paths.CloudConfig, in.Paths.InTreeCloudConfig, in.Paths.Kubeconfig,
		in.Paths.BootstrapKubeconfig, proxy.File, in.Paths.ContainerdConfig)
	for _, dir := range []string{in.Paths.CertDir, in.Paths.KubeletCertDir} {
		names, _ := in.Host.Files.ReadDir(dir)
		for _, name := range names {
			paths = append(paths, in.Host.Join(dir, name))
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if err := learnFile(ctx, in, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = append(unread, err)
		}
	}
	if in.Config == nil {
		return unread
	}
	for _, reference := range in.Config.References() {
		// Loading the config has dealt with those given in place.
		if reference.Value.IsInline() {
			continue
		}
		if content, err := in.Bytes(ctx, reference.Value, reference.Field...); err != nil {
			unread = append(unread, err)
		} else if reference.Field[0] != "proxy" {
			learnContent(ctx, content)
		} else if _, err := proxy.ParseURL(content); err != nil {
			// Of a URL that parses only the password is secret, and parsing has learned it.
			learnContent(ctx, content)
		}
	}
	return unread
}

func learnFile(ctx context.Context, in *facts.Run, path string) error {
	info, err := in.Host.Files.Stat(path)
	if err != nil || info.IsDir {
		return err
	}
	isCloudConfig := path == in.Paths.CloudConfig || path == in.Paths.InTreeCloudConfig
	if !info.Private() && !isCloudConfig || in.Host.ClosedForCIS(path) {
		return nil
	}
	content, err := in.Host.Files.ReadFile(path)
	if isCloudConfig {
		_, _ = cloudconfig.Parse(content)
	}
	learnContent(ctx, content)
	return err
}

// learnContent takes PEM's private keys for secret, and of anything else the whole and each credential in it.
func learnContent(ctx context.Context, content []byte) {
	if _, err := (config.Resolver{}).PEM(ctx, config.Literal(string(content))); err == nil {
		return
	}
	if decoded, err := plaintext.Decode(content); err == nil {
		content = decoded
	}
	text := strings.TrimSpace(string(content))
	secret.New(text)
	for _, match := range credentialSetting.FindAllStringSubmatch(text, -1) {
		// A path names where a credential is.
		if value := strings.Join(match[1:], ""); !strings.HasPrefix(value, "/etc/") && !strings.HasPrefix(value, "/var/") {
			secret.New(value)
		}
	}
	for _, address := range urlWithUser.FindAllString(text, -1) {
		if parsed, err := url.Parse(address); err == nil {
			password, _ := parsed.User.Password()
			secret.New(password)
		}
	}
}
