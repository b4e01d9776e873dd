package kubeapi

import (
	"net/http"
	"strings"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/must"
)

func TestAnAnswerOverTheLimitIsNamedAndNotRetried(t *testing.T) {
	client := must.Value(New(answering(t, http.StatusOK, `"`+strings.Repeat("x", maxResponse)+`"`)))
	defer client.Close()
	err := client.Get(t.Context(), "/big", new(string))
	if fault.CodeOf(err) != fault.Unclassified || !strings.Contains(err.Error(), "limit of 8 MiB") {
		t.Errorf("got %v", err)
	}
}
