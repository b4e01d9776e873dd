package config

import (
	"regexp"
	"slices"
	"strings"
)

// ManagedIdentity joins with the VM's Entra token as the TLS bootstrap credential.
type ManagedIdentity struct {
	Audience string `json:"audience,omitempty" jsonschema:"An application registered for this cluster alone: its api:// URI or its client ID."`
	Identity string `json:"identity,omitempty" jsonschema:"A user-assigned identity's client ID or resource ID. Default: the VM's default identity."`
}

var (
	guid = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	// Microsoft's oldest applications, such as Graph and Exchange, have IDs of this shape.
	earlyMicrosoftID = regexp.MustCompile(`^000000..-0000-(0000-c000|0ff1-ce00)-000000000000$`)
)

// sharedApplications are Microsoft's, and take their tokens in every tenant.
var sharedApplications = map[string]string{
	"797f4846-ba00-4fd7-ba43-dac1f8f63013": "Resource Manager",
	"cfa8b339-82a2-471a-a3c9-0fc0be7a4093": "Key Vault",
	"e406a681-f3d4-42a8-90b6-c2b029497af1": "Azure Storage",
	"499b84ac-1321-427f-aa17-267ca6975798": "Azure DevOps",
	"6dae42f8-4368-4678-94ff-3960e28e3630": "every AKS cluster",
	"fb60f99c-7a34-4190-8149-302f77469936": "Entra's token exchange",
	"azureadtokenexchange":                 "Entra's token exchange",
	"azureadtokenexchangeusgov":            "Entra's token exchange",
	"azureadtokenexchangechina":            "Entra's token exchange",
}

// IsGUID reports whether text is an ID as Entra writes one.
func IsGUID(text string) bool { return guid.MatchString(text) }

// ApplicationID returns the client ID of the audience's application, if the audience holds it.
func (m *ManagedIdentity) ApplicationID() string {
	if id := m.Audience[strings.LastIndex(m.Audience, "/")+1:]; IsGUID(id) {
		return strings.ToLower(id)
	}
	return ""
}

// WhyAudienceIsShared says where else a token for the audience would work, or returns "".
func WhyAudienceIsShared(audience string) string {
	name, isOwnURI := strings.CutPrefix(strings.ToLower(audience), "api://")
	parts := strings.Split(name, "/")
	for _, part := range parts {
		if service := sharedApplications[part]; service != "" {
			return "its tokens work with " + service
		}
	}
	switch {
	case slices.ContainsFunc(parts, earlyMicrosoftID.MatchString):
		return "its tokens work with one of Microsoft's services"
	case !isOwnURI && !IsGUID(name):
		// Azure's services go by https URLs, too many to list. An application with such a URI has a client ID too.
		return "it is no api:// URI or client ID, so its tokens may work with a service such as Resource Manager"
	}
	return ""
}

func (m *ManagedIdentity) validate(at checker) {
	audience := at.field("audience")
	switch shared := WhyAudienceIsShared(m.Audience); {
	case m.Audience == "" || strings.EqualFold(m.Audience, "api://"):
		audience.fail("is required: register an application for this cluster, and give its api:// URI")
	case shared != "":
		audience.fail("cannot be used: %s; register an application for this cluster alone, "+
			"and give its api:// URI or client ID", shared)
	case strings.ContainsAny(m.Audience, " ?#") || strings.HasSuffix(m.Audience, "/.default"):
		audience.fail("must be the application's URI alone, with no space, query or /.default")
	}
	at.field("identity").require(m.Identity == "" || IsGUID(m.Identity) || strings.HasPrefix(m.Identity, "/"),
		"must be a client ID, or a resource ID that starts with /subscriptions/")

	// No token signs cluster-info, so only the config can say which server may see the credential.
	root := checker{at.config, nil, at.found}
	const reason = "is required with discovery.managedIdentity, so that the token goes to a verified server only"
	root.field("cluster", "apiServer").require(at.config.Cluster.APIServer != "", reason)
	root.field("cluster", "ca").require(at.config.Cluster.CA.IsSet(), reason)
	at.require(!at.config.IMDS.Disabled, "needs a token from IMDS, but imds.disabled is set")
}
