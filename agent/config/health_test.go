package config_test

import (
	"testing"

	"azure-node-agent/test/configtest"
)

func TestHealthListen(t *testing.T) {
	for _, good := range []string{"127.0.0.1:10260", ":10260", "[::1]:80", "localhost:10260"} {
		_, found := configtest.Load(configtest.Base, `health: {listen: "`+good+`"}`)
		configtest.Findings(t, found)
	}
	for _, bad := range []string{"10260", "127.0.0.1", ":0", ":70000", "node-1:80", "http://127.0.0.1:80", ":10250"} {
		_, found := configtest.Load(configtest.Base, `health: {listen: "`+bad+`"}`)
		configtest.Findings(t, found, "error: 1.yaml:1: health.listen: must")
	}
}
