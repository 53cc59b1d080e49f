package table

import (
	"fmt"
	"maps"
	"slices"

	"sluice/internal/budget"
)

// account is whose a key is: the name of a tenant, or the id of a topic. Every space
// has that as the first part of its keys, but for Transactions. There it follows "n",
// and is the first part of the participant that ends a key under "p". It is empty
// for what is nobody's.
func (k Key) account() string {
	if k == "" {
		return ""
	}
	first, rest := cutPart(string(k[1:]))
	switch {
	case k[:1] != Transactions:
		return first
	case first == "n":
		tenant, _ := cutPart(rest)
		return tenant
	case first == "p":
		_, rest = cutPart(rest)
		if participant, _ := cutPart(rest); participant != "" {
			owner, _ := cutPart(participant[1:])
			return owner
		}
	}
	return ""
}

// cutPart is cutBytes for a key, which it does not copy. What is malformed is empty.
func cutPart(parts string) (part, rest string) {
	size := 0
	for i := range min(len(parts), 4) {
		if size |= int(parts[i]&0x7f) << (7 * i); parts[i] < 0x80 && size < len(parts)-i {
			return parts[i+1:][:size], parts[i+1+size:]
		} else if parts[i] < 0x80 {
			break
		}
	}
	return "", ""
}

// ShareOut holds each tenant to a fair share of the table, from now on. tenantOf is
// given a tenant's name or the bytes of a topic's id, and returns the tenant.
func (t *Table) ShareOut(tenantOf func(account string) string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tenantOf = tenantOf
}

// checkShare refuses a write that would leave other tenants too little. One write is one tenant's.
func (t *Table) checkShare(w *Write) error {
	changes := w.payload.changes
	i := slices.IndexFunc(changes, func(c Change) bool { return c.op == opPut && c.key.account() != "" })
	if i < 0 || w.payload.kind != kindWrite {
		return nil
	}
	t.mu.Lock()
	tenantOf, total, growth := t.tenantOf, t.state.size+t.reserved, 0
	// Most tables have room for a write even if all that they hold is one tenant's.
	if tenantOf != nil && w.cost+overhead*len(changes) > budget.FairRoom(total, total, t.limits.size) {
		growth = t.state.growth(changes)
	}
	if growth == 0 {
		t.mu.Unlock()
		return nil
	}
	accounts := maps.Clone(t.state.accounts)
	t.mu.Unlock()

	tenant, held := tenantOf(changes[i].key.account()), 0
	for account, size := range accounts {
		if tenantOf(account) == tenant {
			held += size
		}
	}
	if growth > budget.FairRoom(held, total, t.limits.size) {
		return fmt.Errorf("%w for this tenant, which has its share: %d bytes", ErrFull, held)
	}
	return nil
}
