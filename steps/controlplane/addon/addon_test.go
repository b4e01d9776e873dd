package addon

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
)

func TestACICredentialsKeepTheSecretWhole(t *testing.T) {
	account := Account{TenantID: "t", SubscriptionID: "s", ClientID: "c", ClientSecret: `a"b\n<key>%s|&`}
	filled, err := ACIConnector(account, nil, nil).Fill([]byte("<creds>"))
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := base64.StdEncoding.DecodeString(string(filled))
	if err != nil {
		t.Fatal(err)
	}
	var got struct{ ClientSecret string }
	if err := json.Unmarshal(decoded, &got); err != nil || got.ClientSecret != account.ClientSecret {
		t.Errorf("got %q, %v", got.ClientSecret, err)
	}
}

func TestAutoscalerNeedsASecretUnlessItHasAnIdentity(t *testing.T) {
	template := []byte("secret: <clientSec>")
	if _, err := ClusterAutoscaler(Account{}).Fill(template); err == nil ||
		!strings.Contains(err.Error(), "aadClientSecret") {
		t.Errorf("got %v", err)
	}
	if got, err := ClusterAutoscaler(Account{ManagedIdentity: true}).Fill(template); err != nil ||
		string(got) != "secret: " {
		t.Errorf("got %q, %v", got, err)
	}
}
