// Package client reaches any partition from any gateway. It is the only thing
// that forwards: a call runs here if this gateway owns the partition, and
// otherwise on the owner, over the peer port.
//
// A call's head is a request in JSON, and its answer's body a reply in JSON. The
// service's version covers both.
//
// Invariants:
//  1. A call starts only once its gateway has confirmed that it owns the partition.
//  2. A call that did not start is tried again, wherever the slot now is. One that
//     may have run is tried again only if running twice is the same as once.
//  3. A gateway never forwards a call that was forwarded to it.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/topic"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

const (
	// callTimeout bounds a call with all of its retries. It outlasts a lease.
	callTimeout = 30 * time.Second
	// The pause between tries doubles from the first of these to the second.
	firstPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond
)

// Errors keep their kind between nodes: these, the catalog's ErrNotFound and
// ErrInvalidPolicy, the gateway's ErrNoBucket and ErrUnderWay, and the subscription
// package's ErrNotFound, ErrExists, ErrBusy, ErrLimit and ErrInvalid.
var (
	ErrNoMessage   = topic.ErrNoMessage
	ErrVolatile    = topic.ErrVolatile
	ErrInvalid     = errors.New("invalid request")
	ErrUnavailable = errors.New("the partition's owner is unavailable")

	// errNotStarted is an ErrUnavailable after which nothing was done.
	errNotStarted = fmt.Errorf("%w for now", ErrUnavailable)
)

// Ref names a partition.
type Ref struct {
	Topic     *catalog.Topic
	Partition int32
}

// Message is a message as a Pulsar reader gets it.
type Message = topic.Message

// Target is a place in a partition. It sets one of Offset, Time, Earliest and Latest.
type Target struct {
	// Offset is an entry id, and BatchIndex a record in it, or -1 for all of it.
	// Exclusive means the place just after that.
	Offset     *id.Offset `json:"offset,omitempty"`
	BatchIndex int32      `json:"batchIndex,omitempty"`
	Exclusive  bool       `json:"exclusive,omitempty"`
	// Time is a publish time, in Unix milliseconds.
	Time     *int64 `json:"time,omitempty"`
	Earliest bool   `json:"earliest,omitempty"`
	Latest   bool   `json:"latest,omitempty"`
}

// Client is one gateway's way to every partition.
type Client struct {
	gateway *gateway.Gateway
	logger  *slog.Logger
	methods map[rpc.Method]method
	reads   chan struct{} // has a place for each call of the reading service that is on its way
	waits   chan struct{} // and for each of those that may wait

	stop     context.CancelFunc
	follower sync.WaitGroup

	mu    sync.Mutex
	peers map[endpoint]*rpc.Client // by mu; one for each service of a live gateway that was called; nil once closed
}

type endpoint struct{ addr, service string }

// New returns a client, which must be closed, and has it follow the growth of
// topics for the gateway. logger may be nil.
func New(g *gateway.Gateway, logger *slog.Logger) *Client {
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{
		gateway: g, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), methods: methods(),
		stop: stop, peers: map[endpoint]*rpc.Client{},
		reads: make(chan struct{}, maxReads), waits: make(chan struct{}, maxWaits),
	}
	c.follower.Go(func() { c.follow(ctx) })
	c.follower.Go(func() { c.shareQuotas(ctx) })
	g.OnGrowth(c.ExtendSubscriptions)
	return c
}

// Close ends the connections to other gateways, and the calls on them.
func (c *Client) Close() {
	c.stop()
	c.follower.Wait()
	c.mu.Lock()
	peers := c.peers
	c.peers = nil
	c.mu.Unlock()
	for _, peer := range peers {
		_ = peer.Close() // its calls are failed to their callers
	}
}

// follow hangs up on the addresses that no gateway has any more.
func (c *Client) follow(ctx context.Context) {
	for {
		changed := c.gateway.Slots().Changed()
		var stale []*rpc.Client
		c.mu.Lock()
		for to, peer := range c.peers {
			if !c.listed(to.addr) {
				stale = append(stale, peer)
				delete(c.peers, to)
			}
		}
		c.mu.Unlock()
		for _, peer := range stale {
			_ = peer.Close() // its calls are failed to their callers
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) listed(addr string) bool {
	return slices.ContainsFunc(c.gateway.Slots().Gateways(), func(g metadata.Gateway) bool { return g.PeerAddr == addr })
}

// peer returns the connection to a gateway, once that is up. Until then a call
// on it would fail without saying whether it was sent.
func (c *Client) peer(owner metadata.Gateway, service rpc.Service) (*rpc.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to := endpoint{owner.PeerAddr, service.Name}
	peer := c.peers[to]
	switch {
	case c.peers == nil:
		return nil, fmt.Errorf("%w: this node is stopping", ErrUnavailable)
	case owner.PeerAddr == "":
		return nil, fmt.Errorf("%w: node %d has no peer address", ErrUnavailable, owner.Node)
	case !c.listed(owner.PeerAddr):
		return nil, fmt.Errorf("%w: node %d has left", errNotStarted, owner.Node)
	case peer == nil:
		peer = rpc.Dial(rpc.ClientConfig{Addr: owner.PeerAddr, Cluster: c.gateway.Cluster().ID, TLS: c.gateway.PeerTLS(), Service: service, Logger: c.logger})
		c.peers[to] = peer
	}
	if err := peer.Health(); err != nil {
		return nil, fmt.Errorf("%w: node %d: %s", errNotStarted, owner.Node, err.Error())
	}
	return peer, nil
}

// call runs a method on a partition's owner, following the slot if it moves.
func (c *Client) call(ctx context.Context, ref Ref, number rpc.Method, req request) (rep reply, err error) {
	req.Log = id.Log{Topic: ref.Topic.ID, Partition: ref.Partition}
	head, err := json.Marshal(req)
	if err != nil {
		return rep, err
	}
	if len(head) > rpc.MaxHeadBytes {
		return rep, fmt.Errorf("%w: it has %d bytes, of at most %d", ErrInvalid, len(head), rpc.MaxHeadBytes)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		owner, err := c.gateway.AwaitOwner(ctx, ref.Topic.Name, ref.Partition)
		if err != nil {
			return rep, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		sent, err := c.try(ctx, owner, number, head, &rep)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		switch {
		case errors.Is(err, errNotStarted):
		case !sent || !errors.Is(err, ErrUnavailable):
			return rep, err
		case c.methods[number].once:
			return rep, fmt.Errorf("%w; the change may or may not have been made", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return rep, err
		}
	}
}

func (c *Client) try(ctx context.Context, owner metadata.Gateway, number rpc.Method, head []byte, rep *reply) (sent bool, err error) {
	if owner.Node == c.gateway.Slots().Self().Node {
		*rep, err = c.serve(ctx, c.methods[number], head)
		return true, err
	}
	peer, err := c.peer(owner, service())
	if err != nil {
		return false, err
	}
	return true, exchange(ctx, peer, owner.Node, number, head, rep)
}
