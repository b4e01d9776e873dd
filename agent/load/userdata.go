package load

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/metadata"
)

// ErrNotOffered is for OfferUserData on a VM whose user data is meant for something else.
var ErrNotOffered = errors.New("the VM's user data does not set daemon.provisionAtBoot")

// userDataStandsIn reports whether user data takes the place of the default config file.
func (r *reading) userDataStandsIn() bool {
	if !r.given.FromUserData && !r.given.OfferUserData || len(r.given.Configs) > 0 {
		return false
	}
	_, err := r.Host.Files.Stat(r.Host.Paths.ConfigFile)
	return errors.Is(err, fs.ErrNotExist)
}

// readUserData keeps IMDS's answer, so that the run asks only once.
func (r *reading) readUserData(ctx context.Context, others []decode.Source) (_ []decode.Source, err error) {
	if r.Instance == nil {
		cfg, _ := decode.Load(others...)
		switch hasNone := cfg.IMDS.Disabled || cfg.IMDS.Endpoint == "" && !metadata.OnAzure(os.ReadFile); {
		case hasNone && r.given.OfferUserData:
			return nil, ErrNoConfig
		case cfg.IMDS.Disabled:
			where := cfg.Where(config.Field{"imds", "disabled"})
			return nil, fault.New(fault.Usage, "--config imds: needs IMDS, but imds.disabled is set in %s", where)
		}
		if r.Instance, err = r.FetchInstance(ctx, cfg); err != nil {
			return nil, err
		}
	}
	switch data := r.Instance.UserData; {
	case len(data) == 0 && r.given.OfferUserData:
		return nil, ErrNoConfig
	case len(data) == 0:
		return nil, fault.New(fault.Usage, "this VM has no user data").
			Fix("set the VM's or scale set's userData; IMDS does not serve customData")
	case r.given.OfferUserData && !asksToProvision(data):
		return nil, ErrNotOffered
	}
	return userdata.Sources(r.Instance.UserData)
}

var setsProvisionAtBoot = regexp.MustCompile(`(?m)^[^#\n]*provisionAtBoot["']?\s*:\s*true`)

// asksToProvision goes by the text of a config that is broken, so that its fault gets reported.
func asksToProvision(data []byte) bool {
	sources, err := userdata.Sources(data)
	if err != nil {
		return false
	}
	cfg, findings := decode.Load(sources...)
	return cfg.Daemon.ProvisionAtBoot || findings.Err() != nil && slices.ContainsFunc(sources, func(s decode.Source) bool {
		text, _ := plaintext.Unpack(s.Data)
		return setsProvisionAtBoot.Match(text)
	})
}
