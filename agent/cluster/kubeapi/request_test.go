package kubeapi

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/retry"
	"azure-node-agent/test/must"
)

func TestAnyVerbAndItsRefusal(t *testing.T) {
	config := serve(t, selfSigned(time.Now()), tls.NoClientCert, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(w, status(http.StatusConflict, "Conflict", r.Method+" "+r.Header.Get("Content-Type")))
	})
	for want, request := range map[string]Request{
		"PUT application/json (HTTP 409)": {Method: http.MethodPut, Path: "/a", Body: object{}},
		"PATCH application/strategic-merge-patch+json (HTTP 409)": {
			Method: http.MethodPatch, Path: "/a", Body: object{}, Patch: types.StrategicMergePatchType,
		},
	} {
		err := must.Value(New(config)).Do(t.Context(), request, nil)
		if !apierrors.IsConflict(err) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want a conflict with %q", err, want)
		}
	}
}

func TestAListenerHearsWhyARequestWaits(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		client := must.Value(New(answering(t, code, "")))
		ctx, cancel := context.WithCancelCause(t.Context())
		log, _ := logtest.NewNullLogger()
		err := Retry(retry.Notify(ctx, cancel), log, func(ctx context.Context) error { return client.Get(ctx, "/a", nil) })
		if heard := context.Cause(ctx); !strings.Contains(fmt.Sprint(heard), fmt.Sprint("HTTP ", code)) {
			t.Errorf("heard %v, and got %v", heard, err)
		}
	}
}
