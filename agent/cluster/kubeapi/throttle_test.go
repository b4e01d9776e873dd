package kubeapi

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"azure-node-agent/agent/fault"
)

// busyServer refuses /busy some number of times, and keeps the time of every request.
type busyServer struct {
	status, refusals int
	retryAfter       string
	asked            map[string][]time.Time
}

func (s *busyServer) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	if s.asked[path] = append(s.asked[path], time.Now()); path == "/busy" && len(s.asked[path]) <= s.refusals {
		header := http.Header{"Retry-After": {s.retryAfter}}
		return &http.Response{StatusCode: s.status, Header: header, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// retry makes attempts of two requests.
func (s *busyServer) retry(ctx context.Context) error {
	s.asked = map[string][]time.Time{}
	server := &url.URL{Scheme: "https", Host: "api.invalid"}
	client := &Client{server: server, http: &http.Client{Transport: guarded{s}}}
	log, _ := logtest.NewNullLogger()
	return Retry(ctx, log, func(ctx context.Context) error {
		if err := client.Get(ctx, "/calm", nil); err != nil {
			return err
		}
		if err := client.Get(ctx, "/busy", nil); err != nil {
			// As when a request beside it failed first.
			return fault.New(fault.APIServerConnect, "another cause")
		}
		return nil
	})
}

func TestAFleetThatIsRefusedTogetherComesBackLaterAndApart(t *testing.T) {
	for _, c := range []struct {
		status         int
		retryAfter     string
		earliest, last time.Duration
		calmRequests   int
	}{
		{http.StatusTooManyRequests, "", 0, time.Second, 1},
		{http.StatusTooManyRequests, "1", time.Second, 2 * time.Second, 1},
		{http.StatusTooManyRequests, "20", 20 * time.Second, 30 * time.Second, 1},
		{http.StatusServiceUnavailable, "5", 5 * time.Second, 7600 * time.Millisecond, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			pauses := make([]time.Duration, 250)
			var fleet sync.WaitGroup
			for i := range pauses {
				fleet.Go(func() {
					server := busyServer{status: c.status, retryAfter: c.retryAfter, refusals: 1}
					if err := server.retry(t.Context()); err != nil || len(server.asked["/calm"]) != c.calmRequests {
						t.Errorf("%+v: %v after %v", c, err, server.asked)
						return
					}
					pauses[i] = server.asked["/busy"][1].Sub(server.asked["/busy"][0])
				})
			}
			fleet.Wait()
			slices.Sort(pauses)
			if middleHalf := pauses[187] - pauses[62]; pauses[0] < c.earliest || pauses[249] > c.last ||
				middleHalf < (c.last-c.earliest)/4 {
				t.Errorf("%+v: the pauses are %v", c, pauses)
			}
		})
	}
}

func TestEndlessThrottlingThinsOutAndIsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		server := busyServer{status: http.StatusTooManyRequests, retryAfter: "1", refusals: 1000}
		if err := server.retry(ctx); !apierrors.IsTooManyRequests(err) || len(server.asked["/busy"]) > 100 {
			t.Errorf("%v after %d requests", err, len(server.asked["/busy"]))
		}
	})
}
