package quota

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"sluice/gateway/catalog"
	"sluice/internal/budget"
	"sluice/metadata"
)

const (
	maxClientQuotas             = 200_000
	maxClientQuotasPerNamespace = 10_000
	maxClientNameBytes          = 512
)

// Client is a Kafka client: its principal's name, and the id that it gives itself.
type Client struct{ User, ID string }

// Match picks users, or client ids. The zero value leaves them out of an Entity.
type Match struct {
	Name string `json:"name,omitempty"`
	// Default gives each that has no quota of its own this one, to itself.
	Default bool `json:"default,omitempty"`
}

// Entity is the clients that a quota is for. Those that it does not tell apart share it.
type Entity struct {
	User Match `json:"user,omitzero"`
	ID   Match `json:"id,omitzero"`
}

// ClientQuota limits Kafka's clients of one namespace, on each gateway by itself, as Kafka's
// do on each broker. Its rates are for a second. Each of the four limits is taken from the
// most particular entity that sets it, in Kafka's order.
type ClientQuota struct {
	Entity Entity        `json:"entity"`
	In     metadata.Rate `json:"in,omitzero"`
	Out    metadata.Rate `json:"out,omitzero"`
}

// ClientQuotas returns a namespace's.
func (q *Quotas) ClientQuotas(ns metadata.Namespace) (quotas []ClientQuota) {
	for _, item := range q.clients.List(ns.String() + "/") {
		quotas = append(quotas, item.Value)
	}
	return quotas
}

// Check returns catalog.ErrInvalidPolicy unless c can be stored.
func (c ClientQuota) Check() error {
	for _, m := range []Match{c.Entity.User, c.Entity.ID} {
		if m.Default && m.Name != "" || len(m.Name) > maxClientNameBytes || !utf8.ValidString(m.Name) {
			return invalid("a user or a client id is the default, or has a name of up to %d bytes of UTF-8", maxClientNameBytes)
		}
	}
	switch {
	case c.Entity == Entity{}:
		return invalid("a client's quota is for a user, a client id or both")
	case c.In.Seconds > 1 || c.Out.Seconds > 1:
		return invalid("a client's rates are for a second")
	}
	return cmp.Or(catalog.CheckRate(c.In), catalog.CheckRate(c.Out))
}

// EditClientQuota changes an entity's rates, and deletes a quota that is left with none.
// edit is called again if another change gets in first.
func (q *Quotas) EditClientQuota(ctx context.Context, ns metadata.Namespace, e Entity, edit func(*ClientQuota) error) error {
	if err := q.catalog.Sync(ctx); err != nil {
		return err
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %t %q %t", e.User.Name, e.User.Default, e.ID.Name, e.ID.Default))
	return q.clients.Edit(ctx, fmt.Sprintf("%s/%x", ns, sum[:16]), func(old *ClientQuota) (*ClientQuota, error) {
		if _, ok := q.catalog.Namespace(ns); !ok {
			return nil, fmt.Errorf("%w: %s", catalog.ErrNoNamespace, ns)
		}
		c := *cmp.Or(old, &ClientQuota{Entity: e})
		if err := edit(&c); err != nil {
			return nil, err
		}
		c.Entity = e
		switch err := c.Check(); {
		case err != nil || !limits(c.In) && !limits(c.Out):
			return nil, err
		case old == nil && (!q.index.hasShare(ns.Tenant, maxClientQuotas) || q.index.count(ns) >= maxClientQuotasPerNamespace):
			return nil, fmt.Errorf("%w of %d clients' quotas, of the tenant's share of them, or of %d in a namespace", catalog.ErrLimit, maxClientQuotas, maxClientQuotasPerNamespace)
		}
		return &c, nil
	})
}

// clientIndex has the clients' quotas by namespace and entity.
type clientIndex struct {
	used atomic.Bool // there are some

	mu     sync.RWMutex
	quotas map[metadata.Namespace]map[Entity]ClientQuota
}

func (x *clientIndex) apply(removed, added []metadata.Item[ClientQuota]) {
	namespace := func(key string) (ns metadata.Namespace) {
		ns.Tenant, key, _ = strings.Cut(key, "/")
		ns.Name, _, _ = strings.Cut(key, "/")
		return ns
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.quotas == nil {
		x.quotas = map[metadata.Namespace]map[Entity]ClientQuota{}
	}
	for _, item := range removed {
		ns := namespace(item.Key)
		if delete(x.quotas[ns], item.Value.Entity); len(x.quotas[ns]) == 0 {
			delete(x.quotas, ns)
		}
	}
	for _, item := range added {
		ns := namespace(item.Key)
		if x.quotas[ns] == nil {
			x.quotas[ns] = map[Entity]ClientQuota{}
		}
		x.quotas[ns][item.Value.Entity] = item.Value
	}
	x.used.Store(len(x.quotas) > 0)
}

// hasShare reports whether a tenant may have one more.
func (x *clientIndex) hasShare(tenant string, limit int) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var held, total int
	for ns, quotas := range x.quotas {
		if total += len(quotas); ns.Tenant == tenant {
			held += len(quotas)
		}
	}
	return budget.FairRoom(held, total, limit) > 0
}

func (x *clientIndex) count(ns metadata.Namespace) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.quotas[ns])
}

// limitsOn appends a client's limit on bytes, and its limit on messages.
func (x *clientIndex) limitsOn(ns metadata.Namespace, c Client, d Direction, found []limit) []limit {
	if !x.used.Load() {
		return found
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	quotas := x.quotas[ns]
	if quotas == nil {
		return found
	}
	user, id := Match{Name: c.User}, Match{Name: c.ID[:min(len(c.ID), maxClientNameBytes+1)]}
	if c.ID == "" {
		id.Name = "\xff" // which no quota names, where the empty one would leave the id out
	}
	each := Match{Default: true}
	var bytes, messages bool
	for _, e := range [...]Entity{{user, id}, {user, each}, {User: user}, {each, id}, {each, each}, {User: each}, {ID: id}, {ID: each}} {
		quota, ok := quotas[e]
		if !ok {
			continue
		}
		// The bucket is that of the client's own names, wherever the entity has the default.
		if e.User == each {
			e.User.Name = user.Name
		}
		if e.ID == each {
			e.ID.Name = id.Name
		}
		rate := d.of(quota.In, quota.Out)
		if !bytes && rate.Bytes > 0 {
			bytes, found = true, append(found, limit{scope{Level: ofClient, Namespace: ns, client: e, Name: "bytes"}, metadata.Rate{Bytes: rate.Bytes}})
		}
		if !messages && rate.Messages > 0 {
			messages, found = true, append(found, limit{scope{Level: ofClient, Namespace: ns, client: e, Name: "messages"}, metadata.Rate{Messages: rate.Messages}})
		}
	}
	return found
}
