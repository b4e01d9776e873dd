package join

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/discovery"
)

var (
	//go:embed admission/grants.yaml
	grants string
	//go:embed admission/admitted.yaml
	admitted string
	//go:embed admission/authenticator.yaml
	authenticator string
)

// Admission says which managed identities a cluster lets join. The config names none of these IDs.
type Admission struct {
	Tenant    string
	ObjectIDs []string
	// ApplicationID is the audience's client ID, which version 2 tokens hold in place of its URI.
	ApplicationID string
}

func (a Admission) isStated() bool {
	return a.Tenant != "" || a.ApplicationID != "" || len(a.ObjectIDs) > 0
}

// Manifests returns what a cluster needs to give certificates to the identities that its API server admits.
func (s *Steps) Manifests(who Admission) (string, error) {
	if !who.isStated() && s.managedIdentity() == nil {
		return "", nil
	}
	if !who.isStated() {
		s.Log.Warn("without --tenant and --object-id, a node that the cluster rejects cannot tell why")
		return grants, nil
	}
	who, err := s.complete(who)
	if err != nil {
		return "", err
	}
	fingerprints := func(ids ...string) string {
		list := make([]string, len(ids))
		for i, id := range ids {
			list[i] = discovery.Fingerprint(id)
		}
		return strings.Join(list, " ")
	}
	return grants + strings.NewReplacer(
		"$NAME", discovery.AdmittedConfigMap, "$TENANTS", fingerprints(who.Tenant),
		"$AUDIENCES", fingerprints(s.audiences(who)...), "$IDENTITIES", fingerprints(who.ObjectIDs...),
	).Replace(admitted), nil
}

// Authentication returns the file for the API server's --authentication-config.
func (s *Steps) Authentication(ctx context.Context, who Admission) (string, error) {
	who, err := s.complete(who)
	if err != nil {
		return "", err
	}
	name, err := s.CloudSetting(ctx, cloudconfig.KeyCloud)
	if err != nil {
		return "", err
	}
	cloud, err := metadata.LookupCloud(cmp.Or(name, metadata.PublicCloud))
	if err != nil {
		return "", fault.Default(fault.Usage, err)
	}
	v1, v2 := cloud.Issuers(who.Tenant)
	if v1 == "" {
		return "", fault.New(fault.Usage, "%s has no managed identities", cloud.Name).Fix("join with a bootstrap token")
	}
	entry := func(issuer string, audiences ...string) string {
		quoted, _ := json.Marshal(audiences)
		return strings.NewReplacer("$ISSUER", issuer, "$AUDIENCES", string(quoted), "$TENANT", who.Tenant,
			"$OBJECT_IDS", strings.Join(who.ObjectIDs, "', '")).Replace(authenticator)
	}
	file := "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\njwt:\n" +
		entry(v1, s.audiences(who)...)
	if who.ApplicationID == "" {
		s.Log.Warn("this admits only version 1 tokens; if the application asks for version 2, add --application-id")
		return file, nil
	}
	return file + entry(v2, who.ApplicationID), nil
}

func (s *Steps) managedIdentity() *config.ManagedIdentity {
	if s.Config.Discovery == nil {
		return nil
	}
	return s.Config.Discovery.ManagedIdentity
}

func (s *Steps) audiences(who Admission) []string {
	audience := s.managedIdentity().Audience
	return slices.Compact([]string{audience, cmp.Or(who.ApplicationID, audience)})
}

// complete checks the IDs, and spells them as tokens do.
func (s *Steps) complete(who Admission) (Admission, error) {
	identity := s.managedIdentity()
	if identity == nil {
		return who, fault.New(fault.Usage, "the config has no discovery.managedIdentity, so there is no identity to admit")
	}
	who.Tenant = strings.ToLower(who.Tenant)
	who.ApplicationID = strings.ToLower(cmp.Or(who.ApplicationID, identity.ApplicationID()))
	ids := strings.Split(strings.ToLower(strings.Join(who.ObjectIDs, ",")), ",")
	who.ObjectIDs = slices.Compact(slices.Sorted(slices.Values(ids)))
	const shown = "`az identity show` prints it as "
	switch shared := config.WhyAudienceIsShared(who.ApplicationID); {
	case !config.IsGUID(who.Tenant):
		return who, fault.New(fault.Usage, "--tenant must be the ID of the identity's tenant").Fix(shown + "tenantId")
	case slices.ContainsFunc(who.ObjectIDs, func(id string) bool { return !config.IsGUID(id) }):
		return who, fault.New(fault.Usage, "--object-id must be the object ID of an identity that may join").
			Fix(shown + "principalId")
	case slices.Contains(who.ObjectIDs, strings.ToLower(identity.Identity)):
		return who, fault.New(fault.Usage, "--object-id is the identity's client ID, not its object ID").
			Fix(shown + "principalId")
	case who.ApplicationID == "":
	case !config.IsGUID(who.ApplicationID):
		return who, fault.New(fault.Usage, "--application-id must be the client ID of the audience's application")
	case shared != "":
		return who, fault.New(fault.Usage, "--application-id cannot be used: %s", shared).
			Fix("give the client ID of the application that %s names", identity.Audience)
	}
	return who, nil
}
