package azurecni

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/test/standin"
)

const (
	stampSecret = "p&ss=+word%20"
	ownMAC      = "00:1d:d8:b7:1c:04"
)

type attempt struct{ tenant, secret, apiVersion, mac string }

func (a attempt) run(t *testing.T, faults ...standin.Fault) ([]byte, error) {
	t.Helper()
	stack := standin.NewStack(stampSecret,
		standin.StackNIC{Addresses: []string{"10.240.0.2"}},
		standin.StackNIC{MAC: "001DD8B71C03", Addresses: []string{"10.240.0.3"}},
		standin.StackNIC{MAC: "00-1D-D8-B7-1C-04", Addresses: []string{"10.240.0.4", "10.240.0.5"}},
	)
	stack.Fail(faults...)
	stamp, err := cloudconfig.ParseEnvironment(standin.StackEnvironment("stamp.invalid"))
	if err != nil {
		t.Fatal(err)
	}
	login := Login{Stamp: stamp, Settings: cloudconfig.Document{}}
	login.Settings.Put("tenantId", cmp.Or(a.tenant, "adfs"))
	login.Settings.Put("aadClientId", standin.StackClientID)
	login.Settings.Put("aadClientSecret", cmp.Or(a.secret, stampSecret))
	arm, err := Connect(t.Context(), login, cmp.Or(a.apiVersion, "2017-10-01"), standin.Transport(stack))
	var content []byte
	if err == nil {
		content, err = arm.Interfaces(t.Context(),
			"/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/networkInterfaces",
			[]string{"", cmp.Or(a.mac, ownMAC)})
	}
	for _, request := range stack.Requests() {
		if request.Host != "stamp.invalid" {
			t.Errorf("a request went to %s%s", request.Host, request.Path)
		}
	}
	return content, err
}

func TestInterfacesListsOnlyThisVM(t *testing.T) {
	want := interfacesFile{[]hostInterface{{"00-1D-D8-B7-1C-04", true, []ipSubnet{
		{standin.StackPrefix, []ipAddress{{"10.240.0.4", true}, {"10.240.0.5", false}}},
	}}}}
	for _, tenant := range []string{"adfs", "11111111-1111-1111-1111-111111111111"} {
		content, err := attempt{tenant: tenant}.run(t, standin.Fault{Status: http.StatusTooManyRequests})
		if err != nil {
			t.Fatalf("tenant %s: %v", tenant, err)
		}
		var got interfacesFile
		if err := json.Unmarshal(content, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("tenant %s: %v\n%s", tenant, err, content)
		}
		if !Describes(content, []string{ownMAC}) || Describes(content, []string{"00:1d:d8:b7:1c:03"}) {
			t.Errorf("the file must describe its own VM, and no other")
		}
	}
}

func TestInterfacesFailures(t *testing.T) {
	page := `{"value": [{"properties": {"macAddress": "001DD8B71C04", ` +
		`"ipConfigurations": [{"properties": {"subnet": {"id": "/subscriptions/gone"}}}]}}]}`
	for _, test := range []struct {
		attempt attempt
		answer  string
		code    fault.Code
		says    string
	}{
		{attempt{secret: "wrong-secret"}, "", fault.StackToken, "MSIS9622"},
		{attempt{apiVersion: "2023-01-01"}, "", fault.StackNetwork, "NoRegisteredProviderFound"},
		{attempt{}, `{"value": [], "nextLink": "https://elsewhere.invalid/subscriptions/"}`, fault.StackNetwork,
			"another host"},
		{attempt{}, page, fault.StackSubnet, "ResourceNotFound"},
		{attempt{mac: "00:00:00:00:00:01"}, "", fault.StackInterfaces, "none of the 3 NICs"},
	} {
		var faults []standin.Fault
		if test.answer != "" {
			faults = []standin.Fault{{Body: test.answer}}
		}
		_, err := test.attempt.run(t, faults...)
		if fault.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.says) ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("got exit %d: %v; want exit %d and one line with %q", fault.CodeOf(err), err, test.code, test.says)
		}
	}
}
