package admin

import (
	"context"
	"net/http"
	"sync"
)

// maxAtOnce is how many of one tenant's requests may use etcd at a time.
const maxAtOnce = 16

// turns keeps one tenant's administration from crowding out the others'. The zero value is ready.
type turns struct {
	mu      sync.Mutex
	tenants map[string]*queue // only those that have a request
}

type queue struct {
	running chan struct{}
	joined  int // by turns.mu
}

// take waits for a tenant's turn, which lasts until done is called.
func (t *turns) take(ctx context.Context, tenant string) (done func(), err error) {
	q := t.join(tenant)
	select {
	case q.running <- struct{}{}:
		return func() { <-q.running; t.leave(tenant) }, nil
	case <-ctx.Done():
		t.leave(tenant)
		return nil, refuse(http.StatusTooManyRequests, "tenant %s has had %d other requests under way all this time", tenant, maxAtOnce)
	}
}

func (t *turns) join(tenant string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants == nil {
		t.tenants = map[string]*queue{}
	}
	if t.tenants[tenant] == nil {
		t.tenants[tenant] = &queue{running: make(chan struct{}, maxAtOnce)}
	}
	t.tenants[tenant].joined++
	return t.tenants[tenant]
}

func (t *turns) leave(tenant string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants[tenant].joined--; t.tenants[tenant].joined == 0 {
		delete(t.tenants, tenant)
	}
}
