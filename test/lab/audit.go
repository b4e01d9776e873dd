//go:build linux

package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: None, userGroups: ["system:masters"]}, {level: Metadata}]
`

// NewAuditedCluster is NewClusterWith, for a cluster that keeps its Requests.
func NewAuditedCluster(t TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	RequireRoot(t)
	policy := filepath.Join(newDir(t, "audit"), "policy.yaml")
	must(t, os.WriteFile(policy, []byte(auditPolicy), 0o600), "write the audit policy")
	return NewClusterWith(t, append(apiServerFlags, "--audit-policy-file="+policy, "--audit-log-path=audit.log")...)
}

// APIRequest is one that the API server has answered.
type APIRequest struct {
	// Time is that of its arrival.
	Time               time.Time
	IP, UserAgent, URI string
	// Verb is as in RBAC.
	Verb, Resource, Name string
	Status               int
}

// Requests reads the audit log, oldest first. It leaves out the control plane's own, and the test's.
func (c *Cluster) Requests(t TB) (requests []APIRequest) {
	t.Helper()
	content, err := os.ReadFile(c.path("audit.log"))
	must(t, err, "read the audit log")
	seen := map[string]bool{}
	for line := range bytes.Lines(content) {
		var event struct {
			AuditID, RequestURI, UserAgent, Verb string
			SourceIPs                            []string
			ObjectRef                            struct{ Resource, Name string }
			ResponseStatus                       struct{ Code int }
			RequestReceivedTimestamp             time.Time
		}
		// A line may be half-written, or cut short by a kill. A watch is logged at its start and at its end.
		if json.Unmarshal(line, &event) != nil || seen[event.AuditID] {
			continue
		}
		seen[event.AuditID] = true
		requests = append(requests, APIRequest{
			Time: event.RequestReceivedTimestamp, IP: event.SourceIPs[0], UserAgent: event.UserAgent, URI: event.RequestURI,
			Verb: event.Verb, Resource: event.ObjectRef.Resource, Name: event.ObjectRef.Name, Status: event.ResponseStatus.Code,
		})
	}
	slices.SortFunc(requests, func(a, b APIRequest) int { return a.Time.Compare(b.Time) })
	return requests
}
