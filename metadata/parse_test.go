package metadata_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"azure-node-agent/metadata"
	"azure-node-agent/test/standin"
)

const cleanDocument = `{
  "compute": {
    "name": "007", "location": "westeurope", "zone": "1", "platformFaultDomain": "0", "userData": "aGk=",
    "vmScaleSetName": "", "tagsList": [{"name": "é", "value": "true"}, {"name": "v", "value": "1.10"}]
  },
  "network": {"interface": [{"macAddress": "123456789012", "ipv4": {"ipAddress": [{"privateIpAddress": "10.0.0.4"}]}}]}
}
`

func TestSavedFormsMatchTheCleanOne(t *testing.T) {
	want := parse(t, []byte(cleanDocument))
	if want.Name != "007" || want.Zone() != "westeurope-1" || string(want.UserData) != "hi" {
		t.Fatalf("got %+v", want)
	}
	untidy := strings.NewReplacer("\n", "\r\n", `"1"`, "1", `"0"`, "0", `"true"`, "true", `"1.10"`, "1.10",
		`"123456789012"`, "123456789012", `""`, "null", `"location"`, `"Location"`, "aGk=", "aGk",
		"westeurope", " westeurope ").Replace(cleanDocument)
	for _, saved := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, err := saved.NewEncoder().Bytes([]byte(untidy))
		if err != nil {
			t.Fatal(err)
		}
		if got := parse(t, data); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", saved, got, want)
		}
	}
}

func TestComputeSectionAlone(t *testing.T) {
	if got := parse(t, []byte(`{"vmId":"a","location":"westus"}`)); got.VMID != "a" || got.Location != "westus" {
		t.Errorf("got %+v", got)
	}
}

func TestBadDocuments(t *testing.T) {
	for document, want := range map[string]string{
		" \r\n":                            "is empty",
		"{\x00}\x00":                       "line 1 is not text; save the file as UTF-8",
		"<html>":                           "not JSON: line 1",
		"{\n\"compute\": {,":               "not JSON: line 2",
		"[]":                               "not a JSON object",
		`{"error":"Bad request.\nNo"}`:     "IMDS error: Bad request. No",
		`{"compute":{"name":{}}}`:          "at compute.name",
		`{"compute":{"userData":"a*b"}}`:   "userData is not base64",
		`{"network":{"interface":["@{"]}}`: "ConvertTo-Json -Depth",
	} {
		_, err := metadata.ParseInstance([]byte(document))
		wantError(t, err, want)
	}
}

func FuzzParseInstance(f *testing.F) {
	f.Add([]byte(cleanDocument))
	f.Add(standin.NewVM("node-1", "10.0.0.4", "fd00::4").Document())
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		instance, err := metadata.ParseInstance(data)
		if err != nil {
			wantError(t, err, "the instance document")
			return
		}
		var indented bytes.Buffer
		if utf8.Valid(data) && json.Indent(&indented, data, "", "\t") == nil {
			saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(indented.Bytes())
			if again := parse(t, saved); !reflect.DeepEqual(instance, again) {
				t.Errorf("indented and in UTF-16 it gives %+v, not %+v", again, instance)
			}
		}
		ipv4, ipv6 := instance.PrimaryAddresses()
		if ipv4.Is6() || ipv6.Is4() || ipv4.IsLinkLocalUnicast() || ipv6.IsLinkLocalUnicast() {
			t.Errorf("addresses %s and %s", ipv4, ipv6)
		}
		missing := instance.Missing(metadata.NeedAddresses)
		if found := ipv4.IsValid() || ipv6.IsValid(); found == (len(missing) > 0) {
			t.Errorf("addresses %s and %s, missing %q", ipv4, ipv6, missing)
		}
		if id := instance.ProviderID(); id != "" &&
			(!strings.HasPrefix(id, "azure:///subscriptions/") || strings.ContainsAny(id, " \n\x00")) {
			t.Errorf("provider ID %q", id)
		}
	})
}
