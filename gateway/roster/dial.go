package roster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/auth"
	"sluice/internal/hop"
	"sluice/internal/id"
	"sluice/metadata"
)

// shunTime is how long a gateway that could not be reached is not dialled again, beyond
// twice the time that the dial took: all else on a client's connection waits for one.
const shunTime = 500 * time.Millisecond

// Gateway is one registration of a gateway.
type Gateway struct {
	Node id.Node

	roster     *Roster
	addr       string
	session    metadata.Session
	registered context.Context
	deregister context.CancelFunc
	failure    atomic.Pointer[failure] // of the last dial, if it failed
}

type failure struct {
	err   error
	until time.Time
}

func newGateway(r *Roster, record metadata.Gateway) *Gateway {
	g := &Gateway{Node: record.Node, roster: r, addr: record.PeerAddr, session: record.Session}
	g.registered, g.deregister = context.WithCancel(context.Background())
	return g
}

// Vouch returns a client's principal as a gateway is to be told of it. A proxy without
// authentication vouches for nobody.
func Vouch(a *auth.Authority, p *auth.Principal) []byte {
	if !a.Enforced() {
		return nil
	}
	return p.Encode()
}

// Dial returns a connection on which the gateway serves the client.
func (g *Gateway) Dial(ctx context.Context, client hop.Client) (net.Conn, error) {
	last := g.failure.Load()
	if last != nil && time.Now().Before(last.until) {
		return nil, last.err
	}
	began := time.Now()
	conn, err := g.dial(ctx, client)
	switch {
	case err == nil:
		g.failure.Store(nil)
		return g.track(conn), nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	g.roster.failures.Inc()
	if errors.Is(err, hop.ErrRefused) {
		return nil, err
	}
	if last == nil {
		g.roster.cfg.Logger.Warn("cannot reach a gateway", "node", g.Node, "addr", g.addr, "error", err)
	}
	// The cause has addresses that clients are not to learn.
	err = fmt.Errorf("gateway %d is out of the proxy's reach", g.Node)
	g.failure.Store(&failure{err, time.Now().Add(shunTime + 2*time.Since(began))})
	return nil, err
}

func (g *Gateway) dial(ctx context.Context, client hop.Client) (net.Conn, error) {
	if err := g.registered.Err(); err != nil {
		return nil, errors.New("it is no longer registered")
	}
	ctx, cancel := context.WithTimeout(ctx, hop.Timeout)
	defer cancel()
	defer context.AfterFunc(g.registered, cancel)()
	conn, err := g.roster.cfg.Open(ctx, g.addr)
	if err != nil {
		return nil, err
	}
	spare := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = hop.Introduce(conn, client); !spare() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close() // nothing of the client's was sent
		return nil, err
	}
	return conn, nil
}

// DialAny is Dial for what any gateway can serve.
func (r *Roster) DialAny(ctx context.Context, client hop.Client) (conn net.Conn, g *Gateway, err error) {
	gateways := r.State().Gateways
	err = errNoGateway
	var doubted []*Gateway // are tried last, since each may cost a timeout
	order := make([]*Gateway, 0, len(gateways))
	for _, i := range rand.Perm(len(gateways)) {
		if g := gateways[i]; g.failure.Load() == nil {
			order = append(order, g)
		} else {
			doubted = append(doubted, g)
		}
	}
	for _, g := range append(order, doubted...) {
		if conn, err = g.Dial(ctx, client); err == nil {
			return conn, g, nil
		} else if errors.Is(err, hop.ErrRefused) {
			break
		}
	}
	return nil, nil, err
}

// tracked is a connection that ends with its gateway's registration.
type tracked struct {
	net.Conn
	untrack func()
}

func (g *Gateway) track(conn net.Conn) net.Conn {
	g.roster.connections.Inc()
	stop := context.AfterFunc(g.registered, func() { _ = conn.Close() })
	return &tracked{conn, sync.OnceFunc(func() {
		stop()
		g.roster.connections.Dec()
	})}
}

func (t *tracked) Close() error {
	t.untrack()
	return t.Conn.Close()
}
