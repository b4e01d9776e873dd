package keyvault_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"azure-node-agent/test/standin"
)

func TestOutlastsFaults(t *testing.T) {
	for name, fault := range map[string]standin.Fault{
		"429": {Status: 429, RetryAfter: 3 * time.Second}, "500": {Status: 500}, "503": {Status: 503}, "drop": {Drop: true},
		"hang": {Hang: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, started := newAzure(t), time.Now()
				fault.Times = standin.Forever
				a.imds.FailToken(standin.Fault{Status: 404}, standin.Fault{Status: 410}, standin.Fault{Body: "{}"},
					standin.Fault{Body: "<"}, fault)
				a.vault.Fail(fault)
				time.AfterFunc(3*time.Minute, a.imds.ClearFaults)
				time.AfterFunc(10*time.Minute, a.vault.ClearFaults)
				wantSecret(t, a.client(t), secrets+"key", theValue)
				if took := time.Since(started); took < 10*time.Minute || took > 11*time.Minute {
					t.Errorf("took %s", took)
				}
				tokens := a.imds.Requests()
				for i := 1; i < len(tokens); i++ {
					if gap := tokens[i].Time.Sub(tokens[i-1].Time); gap < time.Second {
						t.Errorf("token request %d came after %s", i, gap)
					}
				}
			})
		})
	}
}

func TestEveryWaiterLearnsTheLastCause(t *testing.T) {
	for cause, arrange := range map[string]func(*azure){
		"throttling (429": func(a *azure) { a.vault.Throttle(0, 10*time.Second) },
		"410 Gone":        func(a *azure) { a.imds.FailToken(standin.Fault{Status: 410, Times: standin.Forever}) },
		"failing (503": func(a *azure) {
			a.vault.Fail(standin.Fault{Status: 503, Times: 6}, standin.Fault{Hang: true, Times: standin.Forever})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := newAzure(t)
			arrange(a)
			client := a.client(t)
			ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
			defer cancel()
			var group sync.WaitGroup
			for range 3 {
				group.Go(func() {
					_, err := client.Secret(ctx, secrets+"key")
					wantFailure(t, err, cause, "")
					if !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("%v is no deadline", err)
					}
				})
			}
			group.Wait()

			// Running out of time is not remembered.
			a.vault.Throttle(0, 0)
			a.vault.ClearFaults()
			a.imds.ClearFaults()
			wantSecret(t, client, secrets+"key", theValue)
		})
	}
}

func TestExpiredTokenIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAzure(t)
		a.vault.SetSecret("later", "2")
		client := a.client(t)
		wantSecret(t, client, secrets+"key", theValue)
		<-time.After(25 * time.Hour)
		wantSecret(t, client, secrets+"later", "2")
	})
}

func TestThrottledFleetSpreadsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes, limit, window = 250, 50, 10 * time.Second
		a, started := newAzure(t), time.Now()
		a.vault.Throttle(limit, window)
		var group sync.WaitGroup
		for range nodes {
			client := a.client(t)
			group.Go(func() { wantSecret(t, client, secrets+"key", theValue) })
		}
		group.Wait()

		perSecond := map[time.Duration]int{}
		for _, request := range a.vault.Requests() {
			if at := request.Time.Sub(started); at > 0 {
				perSecond[at.Truncate(time.Second)]++
				if at < window {
					t.Errorf("a retry at %s ignores Retry-After", at)
				}
			}
		}
		for second, retries := range perSecond {
			if retries > nodes/2 {
				t.Errorf("%d retries in second %s", retries, second)
			}
		}
		t.Logf("%.1f vault requests per node, done after %s", float64(len(a.vault.Requests()))/nodes, time.Since(started))
	})
}
