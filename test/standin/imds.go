package standin

import (
	"net/http"
	"slices"
	"strings"
)

// The paths that IMDS serves.
const (
	InstancePath = "/metadata/instance"
	TokenPath    = "/metadata/identity/oauth2/token"
	versionsPath = "/metadata/versions"
)

// StackHubVersion is the newest API version of a current Azure Stack Hub.
const StackHubVersion = "2021-05-01"

var azureVersions = []string{
	"2017-04-02", "2017-08-01", "2017-12-01", "2018-02-01", "2018-04-02", "2018-10-01", "2019-02-01",
	"2019-03-11", "2019-04-30", "2019-06-01", "2019-06-04", "2019-08-01", "2019-08-15", "2019-11-01",
	"2020-06-01", "2020-07-15", "2020-09-01", "2020-10-01", "2020-12-01", "2021-01-01", "2021-02-01",
	"2021-03-01", "2021-05-01", "2021-10-01", "2021-11-01", "2021-11-15", "2021-12-13", "2023-07-01",
	"2023-11-15", "2025-04-07",
}

// IMDS is the Instance Metadata Service of one VM.
type IMDS struct {
	script
	vm         VM
	versions   []string
	stackHub   bool
	identities []Identity
	scheduled  eventList
}

// NewIMDS serves vm, which has no managed identity until SetIdentities.
func NewIMDS(vm VM) *IMDS { return &IMDS{vm: vm, versions: azureVersions} }

// SetUserData changes the VM's user data, given undecorated.
func (m *IMDS) SetUserData(data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.vm.UserData = data
}

// SetStackHub imitates Azure Stack Hub: API versions up to newestVersion
// (usually StackHubVersion), no zone, no managed identity and no Scheduled Events.
func (m *IMDS) SetStackHub(newestVersion string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stackHub = true
	m.versions = slices.DeleteFunc(slices.Clone(azureVersions), func(v string) bool { return v > newestVersion })
}

// Fail queues faults for the next instance requests.
func (m *IMDS) Fail(faults ...Fault) { m.queue(InstancePath, faults) }

// FailToken queues faults for the next token requests.
func (m *IMDS) FailToken(faults ...Fault) { m.queue(TokenPath, faults) }

func (m *IMDS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.serve(w, r, strings.TrimSuffix(r.URL.Path, "/"), m.respond)
}

type imdsError struct {
	Error          string   `json:"error"`
	Description    string   `json:"error_description,omitempty"`
	NewestVersions []string `json:"newest-versions,omitempty"`
}

func (m *IMDS) respond(r *http.Request) answer {
	path, query := strings.TrimSuffix(r.URL.Path, "/"), r.URL.Query()
	switch {
	case r.Method != http.MethodGet && (r.Method != http.MethodPost || path != EventsPath):
		return jsonAnswer(http.StatusMethodNotAllowed, imdsError{Error: "Method not allowed"})
	case r.Header.Get("Metadata") != "true":
		return jsonAnswer(http.StatusBadRequest, imdsError{Error: "Bad request. Required metadata header not specified"})
	case r.Header.Get("X-Forwarded-For") != "":
		return jsonAnswer(http.StatusBadRequest, imdsError{Error: "Bad request. Forwarded requests are refused"})
	case path == versionsPath:
		return jsonAnswer(http.StatusOK, object{"apiVersions": m.versions})
	}
	for _, values := range query {
		if len(values) > 1 {
			return jsonAnswer(http.StatusBadRequest, imdsError{Error: "Bad request. A query parameter is repeated"})
		}
	}
	version := query.Get("api-version")
	if path == EventsPath && version == eventsVersion && !m.stackHub {
		return m.scheduled.respond(r)
	}
	if !slices.Contains(m.versions, version) {
		newest := slices.Clone(m.versions[max(0, len(m.versions)-3):])
		slices.Reverse(newest)
		return jsonAnswer(http.StatusBadRequest, imdsError{
			Error: "Bad request. api-version is invalid or was not specified in the request", NewestVersions: newest,
		})
	}
	switch {
	case path == InstancePath:
		return answer{Fault: Fault{Body: string(m.instance(version))}}
	case path == TokenPath && !m.stackHub:
		return m.token(query)
	}
	return jsonAnswer(http.StatusNotFound, imdsError{Error: "Not found"})
}

func (m *IMDS) instance(version string) []byte {
	vm := m.vm
	if m.stackHub {
		vm.Environment, vm.Zone = "AzureStack", ""
	}
	return vm.document(version)
}
