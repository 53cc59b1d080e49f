package pulsarproto

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/auth"
	"sluice/metadata"
)

// After a review the next one waits for reviewRest times as long as that took,
// within these bounds, so that a burst of changes costs a few and little of a core.
const (
	reviewRest     = 20
	minReviewPause = 50 * time.Millisecond
	maxReviewPause = 2 * time.Second
)

func restAfter(began time.Time, least time.Duration) time.Duration {
	return min(max(reviewRest*time.Since(began), least), maxReviewPause)
}

// roster is the connections that have logged in. One goroutine reviews them
// all when rights change, so an idle one costs nothing until then.
type roster struct {
	mu       sync.Mutex
	sessions map[*session]struct{}
	reviewed chan struct{} // closed and replaced by each review
}

func newRoster() *roster {
	return &roster{sessions: map[*session]struct{}{}, reviewed: make(chan struct{})}
}

func (r *roster) add(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions[s] = struct{}{}
}

func (r *roster) remove(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, s)
}

// nextReview is closed after the next change of rights. Take it before deciding.
func (r *roster) nextReview() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reviewed
}

// follow reviews the sessions after each change, from changed on, until ctx ends.
func (r *roster) follow(ctx context.Context, a *auth.Authority, changed <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		changed = a.Changed()
		began := time.Now()
		r.mu.Lock()
		sessions := slices.Collect(maps.Keys(r.sessions))
		close(r.reviewed)
		r.reviewed = make(chan struct{})
		r.mu.Unlock()
		for _, s := range sessions {
			s.review()
		}
		if pause(ctx, restAfter(began, minReviewPause)) != nil {
			return
		}
	}
}

// review ends whatever the client no longer has the right to.
func (s *session) review() {
	if s.authenticated() != nil {
		return
	}
	for _, p := range snapshot(s, s.producers) {
		if err := p.grant.review(s, use{op: auth.Write}); err != nil {
			p.stop(err)
		}
	}
	for _, c := range snapshot(s, s.consumers) {
		if err := c.grant.review(s, c.use()); err != nil {
			c.revoke(err)
		}
	}
}

// grant is the topic on whose rights a producer or a consumer rests.
type grant struct {
	topic atomic.Pointer[metadata.TopicName]
}

// take checks the rights after it has shown the topic to reviews, so that no change falls between the two.
func (g *grant) take(s *session, u use, name metadata.TopicName) error {
	g.topic.Store(&name)
	return s.check(u, name)
}

// review returns the refusal, once, if the rights are gone.
func (g *grant) review(s *session, u use) error {
	name := g.topic.Load()
	if name == nil {
		return nil
	}
	err := s.check(u, *name)
	if err != nil {
		g.topic.CompareAndSwap(name, nil)
	}
	return err
}
