package load

import (
	"context"
	"errors"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
	"azure-node-agent/test/configtest"
)

const atBoot = "daemon: {provisionAtBoot: true}\n"

// withUserData is a machine whose image has one fragment, which names its IMDS.
func withUserData(t *testing.T, userData string) *machine {
	m := newMachine(t)
	m.onNode(m.Host.Paths.ConfigDir+"/imds.yaml", "imds: {endpoint: 'http://imds.invalid'}\nnode: {labels: {by: image}}")
	m.FetchInstance = func(context.Context, *config.NodeConfig) (*metadata.Instance, error) {
		return &metadata.Instance{UserData: []byte(userData)}, nil
	}
	return m
}

func TestUserDataIsTakenOnlyIfItAsksToBe(t *testing.T) {
	const part = "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-azure-node-agent\n\n"
	whole := joining(fromVault)
	for userData, want := range map[string]error{
		whole + atBoot:                     nil,
		configtest.Gzipped(whole + atBoot): nil,
		part + whole + atBoot + "--b--\n":  nil,
		"":                                 ErrNoConfig,
		whole:                              ErrNotOffered,
		"\x00\xff":                         ErrNotOffered,
		`{"someone": "else's"}`:            ErrNotOffered,
		"#!/bin/sh\necho '" + atBoot + "'": ErrNotOffered,
		header + "# " + atBoot:             ErrNotOffered,
		header + "daemon: {provisionAtBoot: false}":                ErrNotOffered,
		whole + atBoot + "---\ndaemon: {provisionAtBoot: false}\n": ErrNotOffered,
	} {
		loaded, err := withUserData(t, userData).Load(t.Context(), Request{OfferUserData: true})
		if !errors.Is(err, want) || loaded.Findings.Err() != nil {
			t.Errorf("%q gives %v and %v, want %v", userData, err, loaded.Findings, want)
		}
	}
}

func TestBrokenUserDataThatAsksToBeTakenIsReported(t *testing.T) {
	for broken, want := range map[string]string{"kubelte: {}\n": "kubelte", "node: {labels: [\n": "user data"} {
		m := withUserData(t, joining(fromVault)+atBoot+broken)
		loaded, err := m.Load(t.Context(), Request{OfferUserData: true})
		m.check(err)
		configtest.ErrorHas(t, loaded.Findings.Err(), want)
	}
}

func TestUserDataStandsInForTheConfigFile(t *testing.T) {
	m := withUserData(t, joining(fromVault)+atBoot+"node: {labels: {by: user-data, pool: one}}")
	first := m.valid(Request{OfferUserData: true})
	if labels := first.Config.Node.Labels; labels["by"] != "image" || labels["pool"] != "one" {
		t.Errorf("the labels are %v", labels)
	}
	m.repeat(first, first.Request)

	// A node that has taken its user data goes on with it, whatever that says now.
	m.FetchInstance = withUserData(t, joining(fromVault)).FetchInstance
	m.valid(m.stored(first.Request))

	m.FetchInstance = nil
	m.onNode(m.Host.Paths.ConfigFile, joining(token))
	if own := m.valid(m.stored(first.Request)); own.Request.FromUserData {
		t.Error("the config file has not taken over")
	}
}

func TestUserDataIsNotAskedForWithoutIMDS(t *testing.T) {
	m := newMachine(t)
	m.onNode(m.Host.Paths.ConfigDir+"/imds.yaml", "imds: {disabled: true}")
	if _, err := m.Load(t.Context(), Request{OfferUserData: true}); !errors.Is(err, ErrNoConfig) {
		t.Errorf("got %v", err)
	}
}
