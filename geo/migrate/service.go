package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/offsets"
	"sluice/gateway/quota"
	"sluice/metadata"
)

// unconfirmedBytes bounds the copied batches that a gateway's bookies have yet to confirm.
const unconfirmedBytes = 96 << 20

// Config is what a Service needs.
type Config struct {
	Gateway *gateway.Gateway
	Peers   *client.Client
	Store   *metadata.Store
	// Pace is how often groups follow, and sets the other intervals. Zero is a second.
	Pace    time.Duration
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Frontend is a gateway's side of Kafka's protocol, which has Kafka's names for policies and runs the groups.
type Frontend interface {
	// Configure sets a topic's configs, or with nil unsets them. It says why of each that it passes over.
	Configure(ns metadata.Namespace, p *metadata.Policies, configs map[string]*string) map[string]error
	// Configs returns those in force for a topic that has these policies.
	Configs(ns metadata.Namespace, p metadata.Policies) map[string]string
	// Groups says of each group that is coordinated here whether it has members.
	Groups(ctx context.Context, ns metadata.Namespace) (map[string]bool, error)
	// Revise stores the commits that decide returns, unless the group is committing, which
	// makes it live. decide is given its latest, and may not block.
	Revise(ctx context.Context, g offsets.Group, decide func(live bool, have []offsets.TopicCommits) []offsets.Commit) error
	// Rule is an ACL as it would be here.
	Rule(acl kmsg.CreateACLsRequestCreation) (auth.Rule, error)
	// Quota is what of an entity's quotas would be enforced here, and why the rest would not.
	Quota(entry kmsg.DescribeClientQuotasResponseEntry) (q quota.ClientQuota, left []error)
}

// Service is one gateway's part in every migration.
type Service struct {
	cfg        Config
	frontend   Frontend
	migrations *metadata.Shelf[migration]
	passages   *metadata.Shelf[passage]
	copies     *metadata.Shelf[copied]
	changed    signal // a record of either kind, or a topic's mode
	room       *semaphore.Weighted
	metrics    *metrics

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closed  sync.Once

	reconciling sync.Mutex // held while links are started and ended
	mu          sync.RWMutex
	links       map[metadata.Namespace]*link // by mu
}

// Open loads the records. Nothing runs until Run.
func Open(ctx context.Context, cfg Config) (_ *Service, err error) {
	cfg.Logger, cfg.Pace = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), cmp.Or(cfg.Pace, time.Second)
	s := &Service{cfg: cfg, room: semaphore.NewWeighted(unconfirmedBytes), links: map[metadata.Namespace]*link{}}
	s.migrations, err = metadata.OpenShelf(ctx, cfg.Store, metadata.MigrationShelf, func(_, _ []metadata.Item[migration]) { s.changed.raise() })
	if err != nil {
		return nil, err
	}
	s.passages, err = metadata.OpenShelf(ctx, cfg.Store, metadata.PassageShelf, func(_, _ []metadata.Item[passage]) { s.changed.raise() })
	if err != nil {
		s.migrations.Close()
		return nil, err
	}
	if s.copies, err = metadata.OpenShelf[copied](ctx, cfg.Store, metadata.CopiedShelf, nil); err != nil {
		s.passages.Close()
		s.migrations.Close()
		return nil, err
	}
	cfg.Gateway.Schemas().FetchWith(s.fetchSchema)
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(cfg.Metrics, s)
	return s, nil
}

// Run starts this gateway's part. The frontend is made after the service, since it forwards through it.
func (s *Service) Run(frontend Frontend) {
	s.reconciling.Lock()
	s.frontend = frontend
	s.reconciling.Unlock()
	unsubscribe := s.catalog().Subscribe(func(before, after *catalog.Topic) {
		if before != nil && before.Mode != metadata.WriteLocal || after != nil && after.Mode != metadata.WriteLocal {
			s.changed.raise()
		}
	})
	s.running.Go(func() {
		defer unsubscribe()
		for s.ctx.Err() == nil {
			changed := s.changed.next()
			s.reconcile()
			select {
			case <-changed:
			case <-s.ctx.Done():
			}
		}
	})
}

// Close stops this gateway's part, which the next owners of its slots take up.
func (s *Service) Close() {
	s.closed.Do(func() {
		s.stop()
		s.running.Wait()
		s.reconcile()
		s.copies.Close()
		s.passages.Close()
		s.migrations.Close()
	})
}

func (s *Service) catalog() *catalog.Catalog { return s.cfg.Gateway.Catalog() }

// reconcile gives each migration a link, and a new one when its source's settings change.
func (s *Service) reconcile() {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	wanted := map[metadata.Namespace]migration{}
	for _, item := range s.migrations.List("") {
		tenant, name, _ := strings.Cut(strings.TrimSuffix(item.Key, "/"), "/")
		if s.ctx.Err() == nil && s.frontend != nil {
			wanted[metadata.Namespace{Tenant: tenant, Name: name}] = item.Value
		}
	}
	links := map[metadata.Namespace]*link{}
	for ns, l := range s.links { // which only the holder of reconciling replaces
		if m, found := wanted[ns]; found && m.ClusterID == l.clusterID && reflect.DeepEqual(m.Source, l.settings) {
			links[ns] = l
		} else {
			l.close()
		}
	}
	for ns, m := range wanted {
		if links[ns] != nil {
			continue
		}
		if l, err := s.newLink(ns, m); err != nil {
			s.cfg.Logger.Error("cannot take part in a migration", "namespace", ns, "error", err)
		} else {
			links[ns] = l
		}
	}
	s.mu.Lock()
	s.links = links
	s.mu.Unlock()
}

func (s *Service) link(ns metadata.Namespace) *link {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.links[ns]
}

// current returns a namespace's link once this gateway has seen all that was done before the call.
func (s *Service) current(ctx context.Context, ns metadata.Namespace) (*link, error) {
	if err := errors.Join(s.migrations.Sync(ctx), s.passages.Sync(ctx), s.catalog().Sync(ctx)); err != nil {
		return nil, err
	}
	s.reconcile()
	if l := s.link(ns); l != nil {
		return l, nil
	}
	if _, found := s.migrations.Get(keyOf(ns, "")); found {
		return nil, fmt.Errorf("%w: node %d is starting or stopping, or cannot use the source's settings", client.ErrUnavailable, s.cfg.Gateway.Slots().Self().Node)
	}
	return nil, fmt.Errorf("%w: %s; `sluice migrate start` begins one", ErrNoMigration, ns)
}

// signal wakes all who wait for it.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

// next is closed by the next raise.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// sleep reports whether ctx is still live after a time, or after wake if that is sooner.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
