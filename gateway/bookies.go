package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"slices"
	"sync"
	"time"

	"sluice/bookie/ledger"
	"sluice/bookie/remote"
	"sluice/metadata"
)

const firstDialTime = 250 * time.Millisecond

// BookieStatus is a bookie as this gateway sees it.
type BookieStatus struct {
	metadata.Bookie
	Err error // why it is not writable
}

// Bookies lists the cluster's bookies by node id.
func (g *Gateway) Bookies() []BookieStatus {
	peers := g.bookies.list()
	all := make([]BookieStatus, len(peers))
	for i, p := range peers {
		all[i] = BookieStatus{Bookie: p.Bookie, Err: p.Conn.Writable()}
	}
	slices.SortFunc(all, func(a, b BookieStatus) int { return cmp.Compare(a.Node, b.Node) })
	return all
}

// PeerTLS is for dialling other nodes, and nil in a cluster without TLS between them.
func (g *Gateway) PeerTLS() *tls.Config { return g.cfg.Store.PeerTLS() }

// bookies keeps one connection to each registered bookie.
type bookies struct {
	stop  func()
	conns map[metadata.Bookie]*remote.Client // by id and address; owned by the watch

	mu    sync.Mutex
	peers []ledger.Peer // by mu
}

func watchBookies(ctx context.Context, cfg Config, client *ledger.Client, changed func()) (_ *bookies, err error) {
	b := &bookies{}
	b.stop, err = cfg.Store.WatchBookies(ctx, func(records []metadata.Bookie) {
		records = slices.DeleteFunc(records, func(r metadata.Bookie) bool { return r.State == metadata.Left })
		old := b.conns
		b.conns = map[metadata.Bookie]*remote.Client{}
		peers := make([]ledger.Peer, len(records))
		for i, r := range records {
			if r.ID == cfg.LocalBookieID {
				peers[i] = ledger.Peer{Bookie: r, Conn: cfg.LocalBookie, Local: true}
				continue
			}
			key := metadata.Bookie{ID: r.ID, Addr: r.Addr}
			conn := old[key]
			if delete(old, key); conn == nil {
				conn = remote.Dial(remote.Config{Addr: r.Addr, Cluster: cfg.Store.Cluster().ID, TLS: cfg.Store.PeerTLS(), Bookie: r.ID, Logger: cfg.Logger})
			}
			b.conns[key], peers[i] = conn, ledger.Peer{Bookie: r, Conn: conn}
		}
		client.SetPeers(peers)
		b.mu.Lock()
		b.peers = peers
		b.mu.Unlock()
		hangUp(old)
		changed()
	})
	return b, err
}

// awaitDials gives the first connections a moment, so that the slots that a new
// gateway is given at once do not find every bookie down.
func (b *bookies) awaitDials(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstDialTime)
	defer cancel()
	for _, p := range b.list() {
		if conn, ok := p.Conn.(*remote.Client); ok {
			conn.AwaitDial(ctx)
		}
	}
}

func (b *bookies) list() []ledger.Peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peers
}

func (b *bookies) close() {
	b.stop()
	hangUp(b.conns)
}

func hangUp(conns map[metadata.Bookie]*remote.Client) {
	for _, conn := range conns {
		_ = conn.Close() // what was pending on it has been failed to its sender
	}
}
