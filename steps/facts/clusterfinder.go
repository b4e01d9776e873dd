package facts

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/internal/discovery"
)

// clusterFinder follows the config's discovery section. It reads a token only when one is needed.
type clusterFinder struct {
	run *Run
	*config.Discovery
	// ca is cluster.ca. The discovered CA must match one of its caPins as well.
	ca     string
	caPins []string
	// knownCA is what a node with a good certificate trusts already.
	knownCA string

	token, tlsToken tokenSource
	// refused is set while the cluster refuses the node. Its being down or busy is no reason to ask the vault.
	refused bool
	// file is as the latest attempt read it.
	file discovery.Kubeconfig
	// entra is the managed identity's latest token.
	entra discovery.Credentials
}

func (r *Run) newClusterFinder(ctx context.Context) (*clusterFinder, error) {
	f := &clusterFinder{run: r, Discovery: r.Config.Discovery}
	f.tlsToken = tokenSource{run: r, value: f.TLSBootstrapToken, field: config.Field{"discovery", "tlsBootstrapToken"}}
	if f.BootstrapToken != nil {
		at := config.Field{"discovery", "bootstrapToken", "token"}
		f.token = tokenSource{run: r, value: f.BootstrapToken.Token, field: at}
	}
	if !r.Config.Cluster.CA.IsSet() {
		return f, nil
	}
	ca, err := r.PEM(ctx, r.Config.Cluster.CA, CAField...)
	f.ca = string(ca)
	if f.caPins = discovery.Pins(f.ca); err == nil && len(f.caPins) == 0 {
		err = r.FieldError(CAField, "holds no certificate")
	}
	return f, err
}

func (f *clusterFinder) source() string {
	if f.ManagedIdentity != nil {
		return f.run.Config.Cluster.APIServer
	}
	if f.File != nil {
		return discovery.Shown(f.File.KubeConfigPath)
	}
	return f.BootstrapToken.APIServerEndpoint
}

func (f *clusterFinder) trusts(found discovery.Cluster) bool {
	return (f.caPins == nil || found.Matches(f.caPins)) &&
		(f.BootstrapToken == nil || len(f.BootstrapToken.CACertHashes) == 0 || found.Matches(f.BootstrapToken.CACertHashes))
}

// stillNames reports, without the network, whether the config still means the recorded cluster.
func (f *clusterFinder) stillNames(ctx context.Context, record discovery.Record) bool {
	if record.Source != f.source() || !f.trusts(record.Cluster) {
		return false
	}
	if f.ManagedIdentity != nil {
		return discovery.Named(f.source(), f.ca).Digest() == record.FileDigest
	}
	if f.File == nil || discovery.IsURL(f.File.KubeConfigPath) {
		return true
	}
	// The file may have been only for the first boot.
	content, err := f.run.readReferenced(ctx, f.File.KubeConfigPath)
	if err != nil {
		return true
	}
	inFile, err := f.parseFile(ctx, content)
	return err != nil || inFile.Digest() == record.FileDigest
}

// find makes one attempt.
func (f *clusterFinder) find(ctx context.Context) (record discovery.Record, err error) {
	record.Source = f.source()
	switch {
	case f.ManagedIdentity != nil:
		record.Cluster = discovery.Named(f.source(), f.ca)
		record.FileDigest = record.Digest()
	case f.File != nil:
		record.Cluster, err = f.byFile(ctx)
		record.FileDigest = record.Digest()
	default:
		record.Cluster, err = f.byToken(ctx)
	}
	if err == nil && !f.trusts(record.Cluster) {
		err = fault.New(fault.Discovery, "the CA that %s names is not cluster.ca", record.Source).
			Fix("correct or remove %s", f.run.PlaceOf(CAField))
	}
	return record, err
}

func (f *clusterFinder) byToken(ctx context.Context) (discovery.Cluster, error) {
	if f.knownCA != "" {
		found, err := discovery.ByKnownCA(ctx, f.source(), f.knownCA)
		isAnother := fault.CodeOf(err) == fault.APIServerTLS || err == nil && !f.trusts(found)
		if !isAnother {
			return found, err
		}
	}
	token, err := f.token.read(ctx, f.refused)
	if err != nil {
		return discovery.Cluster{}, err
	}
	return discovery.ByToken(ctx, f.source(), token, f.BootstrapToken.CACertHashes)
}

func (f *clusterFinder) byFile(ctx context.Context) (discovery.Cluster, error) {
	content, err := f.readFile(ctx)
	if err != nil {
		return discovery.Cluster{}, err
	}
	found, err := f.parseFile(ctx, content)
	if err != nil {
		return found, fault.New(fault.Discovery, "cannot use the discovery file %s: %w", f.source(), err).
			Fix("give it one cluster with a server and a CA, as in the ConfigMap kube-public/cluster-info")
	}
	return found, nil
}

func (f *clusterFinder) readFile(ctx context.Context) ([]byte, error) {
	location := f.File.KubeConfigPath
	if !discovery.IsURL(location) {
		return f.run.Bytes(ctx, config.Value{File: location}, "discovery", "file", "kubeConfigPath")
	}
	transport, err := f.run.Transport(ctx)
	if err != nil {
		return nil, err
	}
	defer transport.CloseIdleConnections()
	return discovery.Download(ctx, transport, location)
}

func (f *clusterFinder) parseFile(ctx context.Context, content []byte) (_ discovery.Cluster, err error) {
	var read func(path string) ([]byte, error)
	if location := f.File.KubeConfigPath; !discovery.IsURL(location) {
		read = func(path string) ([]byte, error) {
			if !f.run.Host.IsAbs(path) && !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(location), path)
			}
			return f.run.resolver(ctx).Bytes(ctx, config.Value{File: path})
		}
	}
	if f.file, err = discovery.ParseKubeconfig(content, read); err != nil {
		return discovery.Cluster{}, err
	}
	return f.file.Cluster()
}

// bootstrapCredentials are for the attempt that find began.
func (f *clusterFinder) bootstrapCredentials(
	ctx context.Context, cluster discovery.Cluster,
) (credentials discovery.Credentials, err error) {
	switch {
	case f.ManagedIdentity != nil:
		return f.entraCredentials(ctx)
	case f.TLSBootstrapToken.IsSet():
		credentials.Token, err = f.tlsToken.read(ctx, f.refused)
	case f.BootstrapToken != nil:
		credentials.Token, err = f.token.read(ctx, f.refused)
	default:
		if credentials, err = f.file.Credentials(); err != nil {
			err = fault.New(fault.Usage, "kubelet cannot join with the discovery file %s: %w", f.source(), err).
				Fix("set discovery.tlsBootstrapToken, or pass --tls-bootstrap-token")
		} else if plugin := credentials.Plugin; plugin != nil {
			plugin.Command = f.locatePlugin(plugin.Command)
			return credentials.RunPlugin(ctx, cluster)
		}
	}
	return credentials, err
}

// locatePlugin gives a path that holds for kubelet too, which has another PATH and reads another file.
func (f *clusterFinder) locatePlugin(command string) string {
	location := f.File.KubeConfigPath
	if filepath.Base(command) != command && !filepath.IsAbs(command) && !discovery.IsURL(location) {
		command = filepath.Join(filepath.Dir(location), command)
	}
	if path, err := exec.LookPath(command); err == nil {
		return path
	}
	return command
}

// A fleet that waits for a new token must not have its vault throttle it.
const longestVaultPause = 15 * time.Second

// tokenSource follows a token that may be replaced while discovery retries.
type tokenSource struct {
	run   *Run
	value config.Value
	field config.Field

	latest              secret.Text
	firstRead, lastRead time.Time
}

func (s *tokenSource) read(ctx context.Context, doubted bool) (secret.Text, error) {
	if s.latest.IsEmpty() {
		s.firstRead = time.Now()
		err := s.fetch(ctx)
		return s.latest, err
	}
	pause := min(time.Second+time.Since(s.firstRead)/4, longestVaultPause)
	if url := s.run.vaultURL(s.value); url != "" {
		vault, err := s.run.keyVault(ctx)
		if err != nil || !doubted || time.Since(s.lastRead) < pause {
			return s.latest, err
		}
		vault.Forget(url)
	}
	// A source that is being replaced may be empty for a moment.
	if err := s.fetch(ctx); err != nil {
		s.run.Log.Debugf("keeping the earlier token: %v", err)
	}
	return s.latest, nil
}

func (s *tokenSource) fetch(ctx context.Context) error {
	text, err := s.run.Secret(ctx, s.value, s.field...)
	s.lastRead = time.Now()
	if err != nil {
		return err
	}
	token := strings.TrimSpace(text.Reveal())
	if !bootstraputil.IsValidBootstrapToken(token) {
		return s.run.FieldError(s.field,
			"%s is not a bootstrap token, which is 6 lower-case letters or digits, a dot, and 16 more", s.value)
	}
	s.latest = secret.New(token)
	return nil
}
