package daemon

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/daemon/health"
	"azure-node-agent/agent/daemon/maintenance"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
	"azure-node-agent/metadata"
	"azure-node-agent/steps"
)

const (
	recordQuiet = 100 * time.Millisecond
	// firstLoadTimeout bounds the reading of a first run's config, which may be the VM's user data.
	firstLoadTimeout = 10 * time.Second
)

// followSettings keeps the maintenance loop and the health endpoint running as the record says. It takes no lock and
// waits for no run, so neither is ever held up by one.
func (d *daemon) followSettings(ctx context.Context) {
	node := d.Engine.Host.View()
	if !node.Live() {
		return
	}
	changes, err := retry.Value(ctx, retry.Schedule{First: time.Second, Longest: time.Minute,
		OnRetry: func(err error, _ time.Duration) {
			d.Engine.Log.Warnf("maintenance and health wait for a way to watch files: %v", err)
		},
	}, func(context.Context) (*watcher, error) { return newWatcher(ctx, d.Engine.Log) })
	if err != nil {
		return
	}
	var (
		events      service[eventSettings]
		probes      service[string]
		first       store.Revision
		provisioned = make(chan struct{})
	)
	defer events.end()
	defer probes.end()
	onAzure := metadata.OnAzure(node.Files.ReadFile)
	markProvisioned := sync.OnceFunc(func() { close(provisioned) })
	for ctx.Err() == nil {
		changes.watch(store.Paths(node.Layout))
		// A record that cannot be read leaves both as they are.
		if record, err := store.Read(d.Engine.Host); err == nil {
			if record.InEffect() != nil {
				markProvisioned()
			}
			record.Source.Request = record.Source.Request.ForDaemon(d.Configs, d.IMDSFile)
			revision := record.Current()
			if revision == nil {
				revision = d.firstRevision(ctx, record.Source, &first)
			}
			events.runWith(ctx, eventSettingsOf(revision, record.Source, onAzure), d.followEvents)
			probes.runWith(ctx, revision.Health.Listen, func(ctx context.Context, address string) {
				d.serveHealth(ctx, address, provisioned)
			})
		}
		d.shrink.Reset(time.Second)
		select {
		case <-changes.changed:
			settle(ctx, changes.changed, recordQuiet, 10*recordQuiet)
		case <-ctx.Done():
		}
	}
}

// firstRevision has the settings of a first run that is still under way, which the record does not have yet.
func (d *daemon) firstRevision(ctx context.Context, source store.Source, known *store.Revision) *store.Revision {
	if source.Revision == "" {
		*known = store.Revision{}
	} else if source.Revision != known.Name {
		ctx, cancel := context.WithTimeout(ctx, firstLoadTimeout)
		defer cancel()
		if graph, err := d.Engine.Load(ctx, d.Engine.Host.View(), source); err == nil {
			*known = graph.Revision
		}
	}
	return known
}

// eventSettings say whether and how to follow Scheduled Events. With the zero value nothing is asked of anyone.
type eventSettings struct {
	follow, withdraw bool
	endpoint         string
	config           config.Maintenance
}

func eventSettingsOf(revision *store.Revision, source store.Source, onAzure bool) eventSettings {
	switch imds := revision.IMDS; {
	// Without a config, as after an upgrade or in a reset, nothing says that IMDS may be asked.
	case revision.Config == "" || source.Lost != "":
		return eventSettings{}
	case revision.Maintenance.Disabled || imds.Disabled || source.Request.IMDSFile != "" ||
		imds.Endpoint == "" && !onAzure:
		return eventSettings{withdraw: true}
	}
	return eventSettings{follow: true, endpoint: revision.IMDS.Endpoint, config: revision.Maintenance}
}

func (d *daemon) followEvents(ctx context.Context, settings eventSettings) {
	connect := func(log logrus.FieldLogger) (maintenance.Node, error) { return steps.Self(d.Engine.Host.View(), log) }
	options := maintenance.Options{Config: settings.config, Log: d.Engine.Log, Connect: connect}
	var err error
	switch {
	case settings.withdraw:
		maintenance.Withdraw(ctx, options)
	case settings.follow:
		options.IMDS, err = metadata.NewClient(metadata.Options{Endpoint: settings.endpoint, Need: metadata.NeedName})
		if err != nil {
			d.Engine.Log.Warnf("Scheduled Events are not followed: %v", err)
			return
		}
		maintenance.Run(ctx, options)
	}
}

func (d *daemon) serveHealth(ctx context.Context, address string, provisioned <-chan struct{}) {
	if address == "" {
		return
	}
	node, said := d.Engine.Host.View(), ""
	health.Serve(ctx, health.Options{
		Address: address, Log: d.Engine.Log, Changing: func() bool { return store.Busy(node) },
		Check: func(ctx context.Context) error {
			select {
			case <-provisioned:
				return steps.CheckLocalHealth(ctx, node)
			default:
				return errors.New("no run has succeeded yet")
			}
		},
		Trouble: func(err error) {
			if err == nil {
				d.Engine.Log.Infof("serving /healthz on %s", address)
			} else if err.Error() != said {
				said = err.Error()
				d.Engine.Log.Warnf("cannot serve /healthz: %v; trying again", err)
			}
		},
	})
}

// service is a lasting piece of work that starts again when its settings change.
type service[T any] struct {
	settings T
	stop     func()
}

func (s *service[T]) runWith(ctx context.Context, settings T, run func(context.Context, T)) {
	if s.stop != nil && reflect.DeepEqual(s.settings, settings) {
		return
	}
	s.end()
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx, settings) })
	s.settings, s.stop = settings, func() { cancel(); running.Wait() }
}

func (s *service[T]) end() {
	if s.stop != nil {
		s.stop()
	}
}
