package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/schema"
	"sluice/geo/migrate/source"
)

const (
	// lastSweeps is how often the last reading of a registry may fail before it is given up.
	lastSweeps   = 5
	sweepTimeout = 30 * time.Minute
	// maxChecks bounds the runs of Verify whose sweeps a gateway remembers.
	maxChecks = 4
	// fetchPause bounds what clients that ask for unknown schemas can make a gateway ask of the source.
	fetchPause = 10 * time.Millisecond
)

// schemaMemory is a link's state for the source's registry.
type schemaMemory struct {
	// highest is the last id that the source is known to have issued.
	highest atomic.Int32

	mu       sync.Mutex // guards the rest
	settings source.Registry
	client   *source.Schemas
	fetching chan struct{} // has room for one
	checks   []*check      // oldest first
	closed   bool
	running  sync.WaitGroup
}

// check is the sweep of one run of Verify, which may outlast many calls.
type check struct {
	run    string
	cancel context.CancelFunc
	done   chan struct{}
	found  outcome
}

func (m *schemaMemory) close() {
	m.mu.Lock()
	m.closed = true
	client := m.client
	m.mu.Unlock()
	if m.running.Wait(); client != nil {
		client.Close()
	}
}

// probeRegistry fails unless a registry, if there is one, answers.
func probeRegistry(ctx context.Context, settings *source.Registry) error {
	if settings == nil {
		return nil
	}
	from, err := settings.Open()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	defer from.Close()
	ctx, cancel := context.WithTimeout(ctx, askTimeout/2)
	defer cancel()
	if _, err := from.Subjects(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrSource, err)
	}
	return nil
}

// schemaSource is the zero value unless schemas are to follow.
func (m migration) schemaSource() schema.Source {
	if m.Registry == nil || m.Settled {
		return schema.Source{}
	}
	return schema.Source{Name: m.Registry.URL, Run: m.StartedMs}
}

// settleSource closes the namespace to new schemas, or opens it. It reads the
// migration after the store, so that of two who race the later view writes last.
func (l *link) settleSource(ctx context.Context) error {
	return l.cfg.Gateway.Schemas().SetSource(ctx, l.ns, func() (schema.Source, error) {
		err := l.migrations.Sync(ctx)
		return l.migration().schemaSource(), err
	})
}

// newSweep returns nil unless schemas follow.
func (l *link) newSweep() *sweep {
	m, memory := l.migration(), &l.schemas
	if m.schemaSource() == (schema.Source{}) {
		return nil
	}
	memory.mu.Lock()
	defer memory.mu.Unlock()
	if memory.client == nil || memory.settings != *m.Registry {
		client, err := m.Registry.Open()
		if err != nil { // Start has opened it
			return nil
		}
		if memory.client != nil {
			memory.client.Close()
		}
		memory.client, memory.settings, memory.fetching = client, *m.Registry, make(chan struct{}, 1)
	}
	return &sweep{from: memory.client, to: l.cfg.Gateway.Schemas(), ns: l.ns, run: m.StartedMs}
}

// keepSchemas reads the whole registry from time to time, and settles the migration after a last reading.
func (l *link) keepSchemas() {
	var due time.Time
	for failures := 0; sleep(l.ctx, l.cfg.Pace, nil); {
		m := l.migration()
		if !l.stewarding() || m.StartedMs == 0 {
			l.forget("schemas/", nil)
			continue
		}
		ctx, cancel := context.WithTimeout(l.ctx, sweepTimeout)
		var err error
		if m.Registry != nil && l.cfg.Gateway.Schemas().Source(l.ns) != m.schemaSource() {
			err = l.settleSource(ctx)
		}
		over := !m.Settled && l.over(m)
		if s, began := l.newSweep(), time.Now(); err == nil && s != nil && (over || began.After(due)) {
			if err = s.all(ctx); err == nil || len(s.found.apart) > 0 {
				l.warn("schemas/left/", s.found.apart)
			}
			l.schemas.highest.Store(max(l.schemas.highest.Load(), int32(s.highest)))
			due = time.Now().Add(max(slowRounds*l.cfg.Pace, min(idleFactor*time.Since(began), 10*roundTimeout)))
			l.note("schemas/sweep", err)
		}
		if failures++; !over {
			failures = 0
		} else if err == nil || failures >= lastSweeps {
			l.note("schemas/settle", l.settle(ctx, l.over))
		}
		cancel()
	}
}

// watchIDs asks for the id that the source will issue next, which is far cheaper than a sweep.
func (l *link) watchIDs() {
	for sleep(l.ctx, l.cfg.Pace, nil) {
		for more := true; more && l.stewarding(); {
			s, last := l.newSweep(), l.schemas.highest.Load()
			if s == nil || last == 0 || last == math.MaxInt32 {
				break
			}
			ctx, cancel := context.WithTimeout(l.ctx, roundTimeout)
			subjects, err := s.from.Users(ctx, schema.ID(last+1))
			// The next sweep reports what is wrong.
			more = err == nil && s.some(ctx, subjects) == nil && s.highest > schema.ID(last) && l.schemas.highest.CompareAndSwap(last, last+1)
			cancel()
		}
	}
}

var errNotFetched = errors.New("there is nothing to fetch from")

// fetchSchema serves a client that has read a record before its schema has followed.
func (s *Service) fetchSchema(ctx context.Context, name schema.Name, id schema.ID) error {
	l := s.link(name.Namespace)
	if l == nil || id == 0 && name.Subject == "" {
		return errNotFetched
	}
	one := l.newSweep()
	if one == nil {
		return errNotFetched
	}
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	l.schemas.mu.Lock()
	turn := l.schemas.fetching
	l.schemas.mu.Unlock()
	select {
	case turn <- struct{}{}:
		defer time.AfterFunc(fetchPause, func() { <-turn })
	case <-ctx.Done():
		return ctx.Err()
	}
	if id == 0 {
		// A registry that refuses the login has not said what the subject has.
		if err := one.subject(ctx, name.Subject); !final(err) || errors.Is(err, source.ErrRefused) {
			return err
		}
		return nil
	}
	if _, err := one.to.Definition(l.ns, id); err == nil { // for a client that was ahead in the line
		return nil
	}
	subjects, err := one.from.Users(ctx, id)
	if err != nil {
		return err
	}
	return one.some(ctx, subjects)
}

var errSweeping = errors.New("the source's schemas")

// checkSchemas compares every version. It fails with errSweeping until that is done.
func (l *link) checkSchemas(ctx context.Context, run string) outcome {
	s := l.newSweep()
	if s == nil {
		return outcome{}
	}
	c := l.schemas.check(l.ctx, run, s)
	if c == nil {
		return outcome{err: errSweeping}
	}
	if sleep(ctx, reportTime, c.done); !isClosed(c.done) {
		return outcome{err: errSweeping}
	}
	if c.found.err != nil && !final(c.found.err) {
		l.schemas.mu.Lock()
		defer l.schemas.mu.Unlock()
		c.run = "" // so that the next call tries again
	}
	return c.found
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// check returns a run's, which it starts with s if there is none. It is nil once the link has ended.
func (m *schemaMemory) check(ctx context.Context, run string, s *sweep) *check {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.checks {
		if c.run == run {
			return c
		}
	}
	if m.closed {
		return nil
	}
	if len(m.checks) == maxChecks {
		m.checks[0].cancel()
		m.checks = m.checks[1:]
	}
	c := &check{run: run, done: make(chan struct{})}
	ctx, c.cancel = context.WithTimeout(ctx, sweepTimeout)
	m.checks, s.thorough = append(m.checks, c), true
	m.running.Go(func() {
		defer close(c.done)
		defer c.cancel()
		err := s.all(ctx)
		c.found, c.found.err = s.found, err
	})
	return c
}
