package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"

	"sluice/internal/certs"
	"sluice/internal/id"
)

const (
	handoverTimeout = time.Second
	waitLogInterval = 5 * time.Second
)

// EmbeddedConfig describes this node's etcd member.
type EmbeddedConfig struct {
	Dir     string
	Cluster string
	Node    id.Node
	// Members has the peer host:port of this member and of those that it asks
	// when it is empty. With none, the member is alone and opens no peer port.
	Members map[id.Node]string
	// MemberAddr, if set, is where this member listens for the others, when
	// something forwards its address in Members to there.
	MemberAddr string
	// ClientAddr, if set, is where clients outside the process connect.
	ClientAddr string
	// Nodes, if set, keeps all but the cluster's nodes off both ports.
	Nodes *certs.Nodes
	// Stuck, if set, is told while the member starts what only an operator can
	// put right, or nil when the wait may end by itself.
	Stuck  func(error)
	Logger *slog.Logger
}

// ErrMemberRemoved ends a node whose member is no longer one of etcd's.
var ErrMemberRemoved = errors.New("has been removed from etcd's members")

// Embedded is an etcd member that runs in this process.
//
// Invariants:
//  1. An empty node never takes an id that was used before, so it cannot vote
//     for a member whose promises it has forgotten.
//  2. Only the first of the listed nodes founds a cluster, alone, and only when
//     all the others say that they are empty. Every other member joins as a learner.
//  3. After a crash at any step, a node is either empty or resumes as the member it was.
type Embedded struct {
	cfg  EmbeddedConfig
	port *memberPort // nil for a lone member
	log  *slog.Logger

	server     *etcdserver.EtcdServer
	stopEtcd   func()
	clientPort net.Listener // nil without ClientAddr

	nextReminder time.Time // owned by StartEmbedded

	ctx     context.Context // ends when Close begins
	cancel  context.CancelFunc
	workers sync.WaitGroup
	started chan struct{}
	failed  chan error
	clients atomic.Pointer[grpc.Server] // serves ClientAddr
	close   func() error

	mu     sync.Mutex
	stores map[*Store]struct{} // those that call it in process; nil once it stops
}

// StartEmbedded starts the member and waits, until ctx ends, for it to vote in
// a quorum. With an empty directory it joins its peers' cluster, or founds one.
func StartEmbedded(ctx context.Context, cfg EmbeddedConfig) (*Embedded, error) {
	etcdCfg, err := cfg.etcdConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("embedded etcd: %w", err)
	}
	cfg.Logger = orDiscard(cfg.Logger)
	if cfg.Stuck == nil {
		cfg.Stuck = func(error) {}
	}
	e := &Embedded{
		cfg: cfg, log: cfg.Logger, nextReminder: time.Now().Add(waitLogInterval / 2),
		started: make(chan struct{}), failed: make(chan error, 1), stores: map[*Store]struct{}{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.close = sync.OnceValue(e.stop)
	etcdCfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newEtcdLogger(e.log, e.ctx.Done()))
	etcdCfg.ServiceRegister = e.holdClients
	if err := e.start(ctx, etcdCfg); err != nil {
		e.cancel()
		if e.server != nil {
			e.server.HardStop() // Close would wait for the client port, which waits for a quorum
		}
		_ = e.Close() // it has no store to fail
		return nil, err
	}
	close(e.started)
	e.workers.Go(e.maintain)
	e.workers.Go(e.watchRemoval)
	return e, nil
}

func (e *Embedded) start(ctx context.Context, etcdCfg *embed.Config) error {
	cfg, dir := e.cfg, memberDir(e.cfg.Dir)
	empty, err := dir.open()
	if err != nil {
		return err
	}
	found := empty
	if len(cfg.Members) > 0 {
		if e.port, err = openMemberPort(cmp.Or(cfg.MemberAddr, cfg.addr()), cfg, empty); err != nil {
			return fmt.Errorf("etcd member %d: %w", cfg.Node, err)
		}
		if empty {
			if found, err = e.enter(ctx); err != nil {
				return err
			}
		}
	}
	if found {
		if err := dir.beginFounding(); err != nil {
			return err
		}
	}
	start := e.startPlain
	if cfg.Nodes != nil {
		start = e.startSecure
	}
	if err := start(etcdCfg); err != nil {
		return fmt.Errorf("start embedded etcd in %s: %w", cfg.Dir, err)
	}
	if found { // the others hear of the cluster only once it would survive a crash
		if err := e.awaitQuorum(ctx); err != nil {
			return err
		}
		if err := dir.endFounding(); err != nil {
			return err
		}
	}
	if e.port != nil {
		e.port.attach(e.server)
	}
	for _, step := range []func(context.Context) error{e.checkIdentity, e.awaitQuorum, e.checkIdentity} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if e.port == nil {
		return nil
	}
	return e.awaitVote(ctx)
}

func (e *Embedded) startPlain(c *embed.Config) error {
	etcd, err := embed.StartEtcd(c)
	if err != nil {
		return err
	}
	e.server, e.stopEtcd = etcd.Server, etcd.Close
	if len(etcd.Clients) > 0 {
		e.clientPort = etcd.Clients[0]
	}
	return nil
}

// holdClients keeps etcd from serving its client port until the member has started.
func (e *Embedded) holdClients(clients *grpc.Server) {
	e.clients.Store(clients)
	select {
	case <-e.started:
	case <-e.ctx.Done():
		clients.Stop()
	}
}

func (e *Embedded) removed() error {
	return fmt.Errorf("node %d %w: run it without the metadata role, or delete %s to have it join again", e.cfg.Node, ErrMemberRemoved, e.cfg.Dir)
}

// watchRemoval waits for the one thing that makes etcd stop by itself.
func (e *Embedded) watchRemoval() {
	select {
	case <-e.ctx.Done():
	case <-e.server.StoppingNotify():
		e.failed <- e.removed()
		if err := e.stopCallers(); err != nil {
			e.log.Warn("cannot close the metadata store", "error", err)
		}
	}
}

// Failed delivers an error if the member stops before Close.
func (e *Embedded) Failed() <-chan error { return e.failed }

// ClientAddr is the address that outside clients connect to, or "" if there is none.
func (e *Embedded) ClientAddr() string {
	if e.clientPort == nil {
		return ""
	}
	return e.clientPort.Addr().String()
}

// attach has Close close s first: a call into a stopped server can crash it.
func (e *Embedded) attach(s *Store) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stores == nil {
		return ErrClosed
	}
	e.stores[s] = struct{}{}
	return nil
}

func (e *Embedded) detach(s *Store) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.stores, s)
}

// Close stops the member, and closes any Store that uses it in process.
func (e *Embedded) Close() error { return e.close() }

func (e *Embedded) stop() error {
	err := e.stopCallers()
	e.workers.Wait()
	if e.server != nil {
		// etcd would wait seconds to hand leadership to a peer that may be stopping too.
		defer time.AfterFunc(handoverTimeout, e.server.HardStop).Stop()
		e.stopEtcd()
	}
	if e.clientPort != nil {
		_ = e.clientPort.Close() // in case it was never served
	}
	if e.port != nil {
		e.port.close()
	}
	return err
}

func (e *Embedded) stopCallers() (err error) {
	e.mu.Lock()
	stores := e.stores
	e.stores = nil
	e.mu.Unlock()

	e.cancel()
	for s := range stores {
		err = errors.Join(err, s.Close())
	}
	// etcd would wait seconds for clients' watches, which never end.
	if clients := e.clients.Load(); clients != nil {
		clients.Stop()
	}
	return err
}
