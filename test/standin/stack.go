package standin

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The one service principal, subnet and audience of a Stack.
const (
	StackClientID = "44444444-4444-4444-4444-444444444444"
	StackPrefix   = "10.240.0.0/12"
	stackAudience = "https://management.adfs.stamp.invalid/55555555-5555-5555-5555-555555555555"
	stackSubnet   = "/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v/subnets/pods"
)

// StackNIC is a network interface. Its first address is the primary. One that is not attached has no MAC.
type StackNIC struct {
	MAC       string
	Addresses []string
}

// Stack is an Azure Stack Hub's sign-in service, as AD FS or Entra ID, and its Resource Manager's
// network API, on one host. It lists one NIC to a page.
type Stack struct {
	script
	secret string
	nics   []StackNIC
}

// NewStack serves nics to the principal with this secret.
func NewStack(secret string, nics ...StackNIC) *Stack { return &Stack{secret: secret, nics: nics} }

// StackEnvironment returns the azurestackcloud.json of a Stack at https://host.
func StackEnvironment(host string) []byte {
	return mustJSON(map[string]string{
		"name": "AzureStackCloud", "serviceManagementEndpoint": stackAudience,
		"resourceManagerEndpoint": "https://" + host + "/", "activeDirectoryEndpoint": "https://" + host + "/",
	})
}

// Fail queues faults for the next Resource Manager requests.
func (s *Stack) Fail(faults ...Fault) { s.queue("arm", faults) }

func (s *Stack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/subscriptions/") {
		s.serve(w, r, "arm", s.resource)
	} else {
		s.serve(w, r, "login", s.login)
	}
}

func (s *Stack) login(r *http.Request) answer {
	tenant, _, _ := strings.Cut(r.URL.Path[1:], "/")
	base := "https://" + r.Host + "/" + tenant
	switch {
	case strings.HasSuffix(r.URL.Path, "/.well-known/openid-configuration"):
		return jsonAnswer(http.StatusOK, map[string]string{
			"issuer": base, "authorization_endpoint": base + "/oauth2/authorize", "token_endpoint": base + "/oauth2/token",
		})
	case r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/oauth2/token"):
		return answer{Fault: Fault{Status: http.StatusNotFound}}
	case r.PostFormValue("client_id") != StackClientID || r.PostFormValue("client_secret") != s.secret:
		return jsonAnswer(http.StatusBadRequest,
			map[string]string{"error": "invalid_client", "error_description": "MSIS9622: Client authentication failed."})
	case !slices.Contains(strings.Fields(r.PostFormValue("scope")), stackAudience+"/.default"):
		return jsonAnswer(http.StatusBadRequest,
			map[string]string{"error": "invalid_resource", "error_description": "MSIS9602: The resource is not registered."})
	}
	token := fmt.Sprintf(`{"access_token": "%sstack", "token_type": "bearer", "expires_in": 3600}`, TokenPrefix)
	return answer{Fault: Fault{Body: token}}
}

func (s *Stack) resource(r *http.Request) answer {
	refuse := func(status int, code string) answer {
		return answer{Fault: Fault{Status: status,
			Body: fmt.Sprintf(`{"error": {"code": %q, "message": "See the code."}}`, code)}}
	}
	version := r.URL.Query().Get("api-version")
	switch {
	case r.Header.Get("Authorization") != "Bearer "+TokenPrefix+"stack":
		return refuse(http.StatusUnauthorized, "InvalidAuthenticationToken")
	case version == "" || version > "2018-11-01":
		return refuse(http.StatusBadRequest, "NoRegisteredProviderFound")
	case r.URL.Path == stackSubnet:
		return answer{Fault: Fault{Body: fmt.Sprintf(`{"id": %q, "properties": {"addressPrefix": %q}}`, stackSubnet,
			StackPrefix)}}
	case !strings.HasSuffix(r.URL.Path, "/networkInterfaces"):
		return refuse(http.StatusNotFound, "ResourceNotFound")
	}
	index, _ := strconv.Atoi(r.URL.Query().Get("$skiptoken"))
	var value, next string
	if index < len(s.nics) {
		value = s.nics[index].document()
	}
	if index+1 < len(s.nics) {
		next = fmt.Sprintf(`, "nextLink": "https://%s%s?api-version=%s&$skiptoken=%d"`, r.Host, r.URL.Path, version, index+1)
	}
	return answer{Fault: Fault{Body: fmt.Sprintf(`{"value": [%s]%s}`, value, next)}}
}

func (n StackNIC) document() string {
	var configurations []string
	for i, address := range n.Addresses {
		configurations = append(configurations, fmt.Sprintf(
			`{"name": "ipconfig%d", "properties": {"privateIPAddress": %q, "primary": %t, "subnet": {"id": %q}}}`, i+1, address,
			i == 0, stackSubnet))
	}
	attached := ""
	if n.MAC != "" {
		attached = fmt.Sprintf(`"macAddress": %q, "primary": true, `, n.MAC)
	}
	return fmt.Sprintf(`{"type": "Microsoft.Network/networkInterfaces", "properties": {%s"ipConfigurations": [%s]}}`,
		attached, strings.Join(configurations, ", "))
}
