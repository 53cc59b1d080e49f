package slot

import (
	"context"
	"maps"
	"time"

	"sluice/internal/rpc"
	"sluice/metadata"
)

// evictTimeout is short because a write that etcd forwarded to a leader that died
// with the gateway is never answered, and trying again is harmless.
const evictTimeout = 400 * time.Millisecond

// keepVigil watches the peer port of every other gateway. joined is this process's first session.
func (m *Map) keepVigil(ctx context.Context, joined metadata.Session) {
	watches := map[metadata.Session]func(){}
	for {
		s := m.state.Load()
		for session, stop := range watches {
			if ctx.Err() != nil || !s.has(session) {
				stop()
				delete(watches, session)
			}
		}
		if ctx.Err() != nil {
			return
		}
		for _, g := range s.Gateways {
			if watches[g.Session] == nil && g.Node != m.self.Node && g.PeerAddr != "" {
				watches[g.Session] = m.watch(ctx, g, g.Session < joined)
			}
		}
		select {
		case <-ctx.Done():
		case <-s.changed:
		}
	}
}

// watch ends a registration as soon as its port refuses a connection. A firewall
// refuses too, and must not have a gateway thrown out each time that it registers:
// so a refusal counts only for one that was reached, or that was there before us.
func (m *Map) watch(ctx context.Context, g metadata.Gateway, counts bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	client := rpc.Watch(g.PeerAddr, m.store.Cluster().ID, m.store.PeerTLS(), m.ttl, func(p rpc.Presence) {
		if counts = counts || p == rpc.Reached; !counts || ctx.Err() != nil {
			return
		}
		if m.doubt(g.Session, p != rpc.Reached); p == rpc.Refused {
			m.evict(ctx, g, "its port refuses connections")
		}
	})
	return func() {
		cancel()
		_ = client.Close() // nothing is pending
		m.doubt(g.Session, false)
	}
}

// evict tries once. Its callers come back for as long as the registration stands.
func (m *Map) evict(ctx context.Context, g metadata.Gateway, why string) {
	ctx, cancel := context.WithTimeout(ctx, evictTimeout)
	defer cancel()
	if ended, _ := m.store.EndSession(ctx, g); ended {
		m.metrics.evictions.Inc()
		m.log.Warn("taking over the slots of a gateway: "+why, "node", g.Node, "addr", g.PeerAddr)
	}
}

// evictOverdue ends the registration of a gateway that is out of reach and has also
// stopped renewing. A new leader of etcd starts every lease afresh, so the lease of
// a gateway that hung together with the old one would last nearly twice its time.
func (m *Map) evictOverdue(ctx context.Context) {
	for ctx.Err() == nil {
		s := m.state.Load()
		if len(s.doubted) == 0 {
			select {
			case <-ctx.Done():
			case <-s.changed:
			}
			continue
		}
		for _, g := range s.Gateways {
			if !s.doubted[g.Session] {
				continue
			}
			bounded, cancel := context.WithTimeout(ctx, evictTimeout)
			overdue, _ := m.store.Overdue(bounded, g) // an error proves nothing
			if cancel(); overdue {
				m.evict(ctx, g, "it is silent, and does not renew its lease")
			}
		}
		sleep(ctx, max(m.ttl/(2*renewalsPerLease), retryPause))
	}
}

// doubt notes whether a gateway is out of reach.
func (m *Map) doubt(session metadata.Session, doubted bool) {
	if m.state.Load().doubted[session] == doubted {
		return
	}
	m.update(func(s *state) {
		if s.doubted = maps.Clone(s.doubted); doubted {
			s.doubted[session] = true
		} else {
			delete(s.doubted, session)
		}
	})
}
