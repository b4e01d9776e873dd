package metadata_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/test/standin"
)

func newIMDS() *standin.IMDS { return standin.NewIMDS(standin.NewVM("node-1", "10.0.0.4")) }

// fetch asks handler in process: no packet leaves, whatever the endpoint.
func fetch(t *testing.T, handler http.Handler, options metadata.Options) (*metadata.Instance, error) {
	t.Helper()
	options.Transport = standin.Transport(handler)
	return newClient(t, options).Instance(t.Context())
}

func newClient(t *testing.T, options metadata.Options) *metadata.Client {
	t.Helper()
	client, err := metadata.NewClient(options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error %q, want one line with %q", err, part)
		}
	}
}

func TestOneRequestToTheDefaultAddressBringsUserData(t *testing.T) {
	imds := newIMDS()
	imds.SetUserData([]byte("role: worker\n"))
	instance, err := fetch(t, imds, metadata.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if instance.ComputerName != "node-1" || string(instance.UserData) != "role: worker\n" {
		t.Errorf("got %+v", instance)
	}
	if requests := imds.Requests(); len(requests) != 1 || requests[0].Host != "169.254.169.254" {
		t.Errorf("requests: %+v", requests)
	}
}

func TestStackHub(t *testing.T) {
	for _, test := range []struct {
		newest, name string
		requests     int
	}{{standin.StackHubVersion, "node-1", 1}, {"2020-09-01", "node-1", 2}, {"2019-03-11", "", 2}} {
		imds := newIMDS()
		imds.SetStackHub(test.newest)
		instance, err := fetch(t, imds, metadata.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if instance.Environment != "AzureStack" || instance.ComputerName != test.name || instance.Zone() != "0" ||
			len(imds.Requests()) != test.requests {
			t.Errorf("%s: got %+v after %d requests", test.newest, instance, len(imds.Requests()))
		}
	}
}

func TestRecoversFromEachFault(t *testing.T) {
	for name, fault := range map[string]standin.Fault{
		"404": {Status: 404}, "410": {Status: 410}, "429": {Status: 429}, "500": {Status: 500}, "503": {Status: 503},
		"hang": {Hang: true}, "drop": {Drop: true}, "empty": {}, "no fields": {Body: "{}"}, "cut off": {Body: `{"compute":{`},
		"no network":        {Body: string(standin.NewVM("node-1").Document())},
		"version not known": {Status: 400},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				imds := newIMDS()
				imds.Fail(fault)
				if _, err := fetch(t, imds, metadata.Options{}); err != nil || len(imds.Requests()) != 2 {
					t.Errorf("%v after %d requests", err, len(imds.Requests()))
				}
			})
		})
	}
}

func TestOutlastsGoneWithinTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		imds := newIMDS()
		imds.Fail(standin.Fault{Status: 410, Times: standin.Forever})
		time.AfterFunc(75*time.Second, imds.ClearFaults)
		started, waits := time.Now(), map[time.Duration]bool{}
		_, err := fetch(t, imds, metadata.Options{OnRetry: func(err error, wait time.Duration) {
			wantError(t, err, "410 Gone")
			waits[wait] = true
		}})
		if took := time.Since(started); err != nil || took < 75*time.Second || took > 82*time.Second {
			t.Fatalf("%v after %s", err, took)
		}
		requests := imds.Requests()
		for i := 1; i < len(requests); i++ {
			if gap := requests[i].Time.Sub(requests[i-1].Time); gap < 200*time.Millisecond {
				t.Errorf("request %d came after %s", i, gap)
			}
		}
		if len(waits) < len(requests)-2 {
			t.Errorf("only %d different pauses between %d requests", len(waits), len(requests))
		}
	})
}

func TestHonoursRetryAfter(t *testing.T) {
	for _, asDate := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			imds, started := newIMDS(), time.Now()
			imds.Fail(standin.Fault{Status: 429})
			_, err := fetch(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Retry-After", "20")
				if asDate {
					w.Header().Set("Retry-After", started.Add(20*time.Second).UTC().Format(http.TimeFormat))
				}
				imds.ServeHTTP(w, r)
			}), metadata.Options{})
			if took := time.Since(started); err != nil || took < 20*time.Second || took > 30*time.Second {
				t.Errorf("date %t: %v after %s", asDate, err, took)
			}
		})
	}
}

func TestFinalErrorNamesTheLastRealCause(t *testing.T) {
	noAddress := string(standin.NewVM("node-1").Document())
	for _, test := range []struct {
		want, remedy string
		timeout      time.Duration
		faults       []standin.Fault
	}{
		{"410 Gone: updating", "firewall", 0,
			[]standin.Fault{{Status: 410, Body: `{"error":"updating\n"}`, Times: standin.Forever}}},
		{"503 Service Unavailable", "firewall", 5 * time.Second, []standin.Fault{{Status: 503}, {Hang: true}}},
		{"no answer in time", "primary NIC", time.Second, []standin.Fault{{Hang: true}}},
		{"lacks network.interface", "imds.timeout", time.Minute, []standin.Fault{{Body: noAddress, Times: standin.Forever}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			imds, started := newIMDS(), time.Now()
			imds.Fail(test.faults...)
			_, err := fetch(t, imds, metadata.Options{Timeout: test.timeout})
			wantError(t, err, test.want, "gave up after")
			if fault.CodeOf(err) != fault.IMDS || !strings.Contains(fault.RemedyOf(err), test.remedy) {
				t.Errorf("%v lacks the remedy %q", err, test.remedy)
			}
			if test.timeout == 0 {
				test.timeout = 5 * time.Minute
			}
			if took := time.Since(started); took != test.timeout || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%v after %s, want the deadline at %s", err, took, test.timeout)
			}
		})
	}
}

func TestCancellingStopsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		imds, started := newIMDS(), time.Now()
		imds.Fail(standin.Fault{Status: 429, RetryAfter: time.Minute})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := newClient(t, metadata.Options{Transport: standin.Transport(imds)}).Instance(ctx)
		if !errors.Is(err, context.Canceled) || time.Since(started) != time.Second {
			t.Errorf("%v after %s", err, time.Since(started))
		}
	})
}

func TestPermanentFailuresAreNotRetried(t *testing.T) {
	for want, fault := range map[string]standin.Fault{
		"403 Forbidden":     {Status: 403, Body: "<html>\nblocked</html>"},
		"400 Bad Request":   {Status: 400, Times: 2},
		"larger than 4 MiB": {Body: strings.Repeat(" ", 5<<20)},
	} {
		imds := newIMDS()
		imds.Fail(fault)
		_, err := fetch(t, imds, metadata.Options{})
		wantError(t, err, want)
	}
}

func TestOverriddenFieldsAreNotWaitedFor(t *testing.T) {
	imds := standin.NewIMDS(standin.NewVM("node-1"))
	if _, err := fetch(t, imds, metadata.Options{Need: metadata.NeedAll &^ metadata.NeedAddresses}); err != nil ||
		len(imds.Requests()) != 1 {
		t.Errorf("%v after %d requests", err, len(imds.Requests()))
	}
}

func TestFollowsNoRedirect(t *testing.T) {
	elsewhere := newIMDS()
	target := httptest.NewServer(elsewhere)
	defer target.Close()
	server := httptest.NewServer(http.RedirectHandler(target.URL, http.StatusFound))
	defer server.Close()
	_, err := newClient(t, metadata.Options{Endpoint: server.URL + "/"}).Instance(t.Context())
	wantError(t, err, "302 Found", server.URL)
	if len(elsewhere.Requests()) != 0 {
		t.Error("the redirect was followed")
	}
}

// fromAddress makes a loopback connection look as if it left from another address.
type fromAddress struct {
	net.Conn
	local netip.Addr
}

func (c fromAddress) LocalAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.local, 1))
}

func TestPrimaryNICIsTheOneThatAsked(t *testing.T) {
	vm := standin.NewVM("node-1", "10.9.0.4")
	vm.NICs = append(vm.NICs, standin.NIC{MAC: "000D3A000002", Addresses: []string{"192.0.2.77", "fd00::4"}})
	server := httptest.NewServer(standin.NewIMDS(vm))
	defer server.Close()
	client := newClient(t, metadata.Options{Endpoint: server.URL, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return fromAddress{conn, netip.MustParseAddr("192.0.2.77")}, err
		},
	}})

	instance, err := client.Instance(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if listed := instance.ListedFirst; len(listed) != 1 || listed[0].String() != "10.9.0.4" {
		t.Errorf("the NIC that is listed first has %s", listed)
	}
	if ipv4, ipv6 := instance.PrimaryAddresses(); ipv4.String() != "192.0.2.77" || ipv6.String() != "fd00::4" {
		t.Errorf("got %s and %s", ipv4, ipv6)
	}
}

func TestBadOptions(t *testing.T) {
	for _, endpoint := range []string{
		"localhost:80", "ftp://host", "http://", "http://host/metadata", "http://host?a=b", "http://u:hunter2@host",
		"http://host:99999", "http://host:x",
	} {
		_, err := metadata.NewClient(metadata.Options{Endpoint: endpoint})
		if wantError(t, err, "IMDS endpoint"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows the password", err)
		}
	}
	_, err := metadata.NewClient(metadata.Options{Timeout: -time.Second})
	wantError(t, err, "negative")
}
