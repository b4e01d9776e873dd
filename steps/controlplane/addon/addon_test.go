package addon

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"azure-node-agent/steps/internal/cloudconfig"
)

func TestACICredentialsKeepTheSecretWhole(t *testing.T) {
	const secret = `a"b\n<key>%s|&`
	account := cloudconfig.Document{}
	for _, key := range []string{"tenantId", "subscriptionId", "aadClientId"} {
		account.Put(key, "id")
	}
	account.Put("aadClientSecret", secret)
	filled, err := ACIConnector(account, nil, nil).Fill([]byte("<creds>"))
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := base64.StdEncoding.DecodeString(string(filled))
	if err != nil {
		t.Fatal(err)
	}
	var got struct{ ClientSecret string }
	if err := json.Unmarshal(decoded, &got); err != nil || got.ClientSecret != secret {
		t.Errorf("got %q, %v", got.ClientSecret, err)
	}
}

func TestAutoscalerNeedsASecretUnlessItHasAnIdentity(t *testing.T) {
	template := []byte("secret: <clientSec>")
	account := cloudconfig.Document{}
	if _, err := ClusterAutoscaler(account).Fill(template); err == nil ||
		!strings.Contains(err.Error(), "aadClientSecret") {
		t.Errorf("got %v", err)
	}
	account.Put("useManagedIdentityExtension", true)
	if got, err := ClusterAutoscaler(account).Fill(template); err != nil ||
		string(got) != "secret: " {
		t.Errorf("got %q, %v", got, err)
	}
}
