package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"sluice/gateway/auth"
	"sluice/geo/migrate/source"
	"sluice/metadata"
)

// Request is what a migration is to copy.
type Request struct {
	Source source.Settings `json:"source"`
	// Topics must match a topic's whole name. Empty is all or, once there is a migration, those that it has.
	Topics string `json:"topics,omitempty"`
	// Rate bounds the replay, in bytes a second. Zero is no bound, and nil leaves it as it is.
	Rate *int64 `json:"rate,omitempty"`
	// Registry has the source's schemas. Nil leaves it as it is.
	Registry *source.Registry `json:"registry,omitempty"`
	// Users are made on behalf of By. One that is here with another password is refused, unless ReplaceUsers is set.
	Users        []User          `json:"users,omitempty"`
	ReplaceUsers bool            `json:"replaceUsers,omitempty"`
	By           *auth.Principal `json:"-"`
}

// probe connects to a source that no link has yet. The cluster must be closed.
func (s *Service) probe(ctx context.Context, settings source.Settings) (*source.Cluster, *source.Layout, error) {
	cluster, err := source.Dial(settings)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	layout, err := cluster.Layout(ctx)
	if err != nil {
		cluster.Close()
		return nil, nil, fmt.Errorf("%w at %.256s: %w%s", ErrSource, strings.Join(settings.Seeds, ","), err, advice(settings, err))
	}
	return cluster, layout, nil
}

// advice is for a first contact that failed. A listener of another kind only hangs up, or stays silent.
func advice(settings source.Settings, err error) string {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return "; the address must be a running broker's, as the gateways reach it"
	}
	if settings.TLS == nil && settings.SASL == nil {
		return "; check that this is a Kafka listener, and give --command-config if it has TLS or SASL"
	}
	return "; check that this is a Kafka listener, and that --command-config has its protocol and a login that it takes"
}

// Start begins a namespace's migration. If it has one from the same cluster, Start adds topics
// to that, replaces its settings, and resumes the chosen topics that have stopped or were rolled back.
func (s *Service) Start(ctx context.Context, ns metadata.Namespace, r Request) error {
	chosen, err := newSelector(r.Topics)
	if err != nil {
		return err
	}
	if r.Rate != nil && *r.Rate < 0 {
		return fmt.Errorf("%w: the rate is negative", ErrInvalid)
	}
	if err := s.catalog().Sync(ctx); err != nil {
		return err
	}
	if _, found := s.catalog().Namespace(ns); !found {
		return fmt.Errorf("%w: %s", metadata.ErrNoNamespace, ns)
	}
	cluster, layout, err := s.probe(ctx, r.Source)
	if err != nil {
		return err
	}
	cluster.Close()
	if layout.ClusterID == s.cfg.Gateway.Cluster().ID.String() {
		return fmt.Errorf("%w: %s is this cluster, and not a source", ErrInvalid, r.Source.Seeds[0])
	}
	if err := cmp.Or(probeRegistry(ctx, r.Registry), s.checkUsers(ctx, ns, r)); err != nil {
		return err
	}
	err = s.migrations.Edit(ctx, keyOf(ns, ""), func(old *migration) (*migration, error) {
		m := *cmp.Or(old, &migration{ClusterID: layout.ClusterID, StartedMs: time.Now().UnixMilli()})
		if m.ClusterID != layout.ClusterID {
			return nil, fmt.Errorf("%w: namespace %s follows Kafka cluster %s, and this is cluster %s; finish that migration, or use another namespace",
				ErrConflict, ns, m.ClusterID, layout.ClusterID)
		}
		// A pattern cannot be taken back, so a start that only changes the rate or a password must not choose every topic.
		if !slices.Contains(m.Patterns, r.Topics) && (old == nil || r.Topics != "") {
			m.Patterns = append(slices.Clone(m.Patterns), r.Topics)
		}
		if len(m.Patterns) > maxPatterns {
			return nil, fmt.Errorf("%w: a migration may be started with %d patterns of topics", ErrInvalid, maxPatterns)
		}
		m.Source, m.Rate = r.Source, *cmp.Or(r.Rate, &m.Rate)
		m.Registry, m.Settled = cmp.Or(r.Registry, m.Registry), false
		return &m, nil
	})
	if err != nil {
		return err
	}
	l, err := s.current(ctx, ns)
	if err != nil {
		return err
	}
	if err := each(l.topics(chosen), func(t topic) error { return l.resume(ctx, t) }); err != nil {
		return err
	}
	if err := l.startAccess(ctx, r); err != nil {
		return err
	}
	// The steward makes those that there is no time for.
	making, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := l.followTopics(making, layout); making.Err() == nil {
		return err
	}
	return nil
}

func (l *link) resume(ctx context.Context, t topic) error {
	switch {
	case t.Phase == returned && t.here != nil && t.Ends != nil:
		return fmt.Errorf("%w: topic %s was rolled back after its promotion, so its log here is no longer the source's; delete it here first", ErrConflict, t.name)
	case t.here == nil && !t.Phase.copies():
		return l.passages.Edit(ctx, keyOf(l.ns, t.name), func(*passage) (*passage, error) { return nil, nil })
	case t.here == nil, t.Phase != returned && t.Problem == "":
		return nil
	}
	err := l.edit(ctx, t, func(p *passage) error {
		if p.Phase != t.Phase {
			return errUnchanged
		}
		p.Phase, p.Problem, p.Notes = following, "", nil
		return nil
	})
	return cmp.Or(err, l.settleMode(ctx, t.name))
}

// Finish ends a migration whose topics are all promoted or rolled back, and forgets its source.
func (s *Service) Finish(ctx context.Context, ns metadata.Namespace) error {
	l, err := s.current(ctx, ns)
	if err != nil {
		return err
	}
	topics := l.topics(nil)
	for _, t := range topics {
		if t.here != nil && t.Phase != promoted && t.Phase != returned {
			return fmt.Errorf("%w: topic %s is neither promoted nor rolled back; run `sluice migrate promote` or `sluice migrate rollback` first", ErrConflict, t.name)
		}
	}
	topics = slices.DeleteFunc(topics, func(t topic) bool { return t.here == nil })
	if err := each(topics, func(t topic) error { return l.settleMode(ctx, t.name) }); err != nil {
		return err
	}
	if err := l.finishAccess(ctx); err != nil {
		return err
	}
	err = s.cfg.Store.EndMigration(ctx, ns)
	if _, gone := s.current(ctx, ns); err == nil && !errors.Is(gone, ErrNoMigration) {
		return gone
	}
	return err
}
