// Package turns keeps one tenant's requests from crowding out the others'.
package turns

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrBusy is for a request that ran out of time before its turn.
var ErrBusy = errors.New("too many requests")

// Turns bounds how many requests do something at once.
type Turns struct {
	each int
	all  chan struct{} // nil if only tenants are bounded

	mu      sync.Mutex
	tenants map[string]*queue // only those that have a request
}

type queue struct {
	running chan struct{}
	joined  int // by Turns.mu
}

// New allows so many turns to each tenant, and so many to all together, where zero is no bound.
func New(each, all int) *Turns {
	t := &Turns{each: each, tenants: map[string]*queue{}}
	if all > 0 {
		t.all = make(chan struct{}, all)
	}
	return t
}

// Take waits for a tenant's turn, which lasts until done is called.
func (t *Turns) Take(ctx context.Context, tenant string) (done func(), err error) {
	q := t.join(tenant)
	if !enter(ctx, q.running) {
		t.leave(tenant)
		return nil, fmt.Errorf("%w: tenant %s has had %d others under way all this time", ErrBusy, tenant, t.each)
	}
	release := func() { <-q.running; t.leave(tenant) }
	if t.all == nil {
		return release, nil
	}
	if !enter(ctx, t.all) {
		release()
		return nil, fmt.Errorf("%w: this node has had %d others under way all this time", ErrBusy, cap(t.all))
	}
	return func() { <-t.all; release() }, nil
}

// enter takes a place that is free even if ctx has ended, so that ErrBusy is always true.
func enter(ctx context.Context, places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
	}
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *Turns) join(tenant string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants[tenant] == nil {
		t.tenants[tenant] = &queue{running: make(chan struct{}, t.each)}
	}
	t.tenants[tenant].joined++
	return t.tenants[tenant]
}

func (t *Turns) leave(tenant string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants[tenant].joined--; t.tenants[tenant].joined == 0 {
		delete(t.tenants, tenant)
	}
}
