package client

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/managedlog"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type node struct {
	gateway *gateway.Gateway
	client  *Client
	addr    string
	server  *rpc.Server
	deaf    atomic.Bool // new connections are left waiting
}

type deafListener struct {
	net.Listener
	t    *testing.T
	deaf *atomic.Bool
}

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if l.deaf.Load() {
		<-l.t.Context().Done()
	}
	return conn, err
}

// rig is two gateways, and a topic with a partition on each.
type rig struct {
	*gatewaytest.Topic // the partition that far owns
	near, far          *node
	ref                Ref
}

func startNode(t *testing.T, cluster *gatewaytest.Cluster, number id.Node) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := &node{addr: listener.Addr().String()}
	n.gateway = cluster.Start(t, func(c *gateway.Config) { c.Self = metadata.Gateway{Node: number, PeerAddr: n.addr} })
	n.client = New(n.gateway, nil)
	t.Cleanup(n.client.Close)
	n.server = rpc.NewServer(rpc.ServerConfig{Cluster: n.gateway.Cluster().ID})
	n.client.Register(n.server)
	served := make(chan error)
	go func() { served <- n.server.Serve(deafListener{listener, t, &n.deaf}) }()
	t.Cleanup(func() { _ = errors.Join(n.server.Close(), <-served) })
	return n
}

func newRig(t *testing.T, volatile bool) *rig {
	t.Parallel()
	cluster := gatewaytest.New(t)
	r := &rig{near: startNode(t, cluster, 1), far: startNode(t, cluster, 2)}
	r.Topic = &gatewaytest.Topic{TB: t, Cluster: cluster, Gateway: r.far.gateway}
	r.Eventually("the slots are shared", func() bool {
		half := r.far.gateway.Slots().Count() / 2
		return len(r.near.gateway.Slots().Claims()) == half && len(r.far.gateway.Slots().Claims()) == half
	})
	r.Topic = r.Another(catalog.Spec{Name: metadata.TopicName{Volatile: volatile}, Partitions: 2})
	if slots := r.Gateway.Slots(); slots.Owner(slots.OfPartition(r.Name, 0)).Node != 2 {
		r.Index = 1
	}
	r.ref = Ref{r.Record(), r.Index}
	return r
}

func (r *rig) backlog(name string) int64 {
	r.Helper()
	return r.Partition().Subscriptions().Get(name).Stats().Backlog
}

func (r *rig) hasBacklog(name string, want int64) {
	r.Helper()
	if got := r.backlog(name); got != want {
		r.Fatalf("the backlog of %s is %d, want %d", name, got, want)
	}
}

func TestEveryCallIsTheSameHereAndForwarded(t *testing.T) {
	for name, from := range map[string]func(*rig) *Client{
		"here":      func(r *rig) *Client { return r.far.client },
		"forwarded": func(r *rig) *Client { return r.near.client },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			c, ctx, ref := from(r), t.Context(), r.ref
			r.Put(r.Pulsar(3, 100), r.Pulsar(2, 200), r.Kafka(1, 2*rpc.MaxHeadBytes))

			r.OK(c.CreateSubscription(ctx, ref, "a/b", Target{Earliest: true}, map[string]string{"k": "1"}))
			r.OK(c.CreateSubscription(ctx, ref, "late", Target{Time: new(int64(150))}, nil))
			r.Is(c.CreateSubscription(ctx, ref, "late", Target{Latest: true}, nil), subscription.ErrExists)
			r.Is(c.CreateSubscription(ctx, ref, "", Target{Latest: true}, nil), subscription.ErrInvalid)
			r.Is(c.CreateSubscription(ctx, ref, "nowhere", Target{}, nil), ErrInvalid)
			r.Is(c.SetSubscriptionProperties(ctx, ref, "a/b", map[string]string{"k": strings.Repeat("x", rpc.MaxHeadBytes)}), ErrInvalid)
			r.OK(c.SetSubscriptionProperties(ctx, ref, "a/b", map[string]string{"k": "2"}))
			s, err := c.Stats(ctx, ref)
			if r.OK(err); s.Owner != 2 || s.End != 6 || s.Subscriptions[0].Properties["k"] != "2" || s.Subscriptions[1].Backlog != 3 {
				t.Fatalf("the stats are %+v", s)
			}

			m, err := c.Peek(ctx, ref, "late", 1)
			if r.OK(err); m.Offset != 5 || len(m.Data) < 2*rpc.MaxHeadBytes || m.AppendTime == 0 {
				t.Fatalf("peeked at %d bytes at %d", len(m.Data), m.Offset)
			}
			m, err = c.Peek(ctx, ref, "", 1)
			if r.OK(err); m.Offset != 3 {
				t.Fatalf("the partition's second message is at %d", m.Offset)
			}
			m, err = c.Read(ctx, ref, 1)
			if r.OK(err); m.Offset != 0 || m.Count != 3 || string(m.Data) != string(r.Pulsar(3, 100).Payload) {
				t.Fatalf("read %+v", m)
			}
			_, err = c.Read(ctx, ref, 6)
			r.Is(err, ErrNoMessage)
			last, ok, err := c.Last(ctx, ref)
			if r.OK(err); !ok || last != (topic.Position{Offset: 5, BatchIndex: -1}) {
				t.Fatalf("the last is %v (%t)", last, ok)
			}
			at, err := c.Locate(ctx, ref, Target{Offset: new(id.Offset(0)), BatchIndex: -1, Exclusive: true})
			if r.OK(err); at != 3 {
				t.Fatalf("the first entry ends at %d", at)
			}

			r.OK(c.Skip(ctx, ref, "a/b", 2))
			r.hasBacklog("a/b", 4)
			r.OK(c.Skip(ctx, ref, "a/b", -1))
			r.hasBacklog("a/b", 0)
			r.Is(c.Skip(ctx, ref, "absent", 1), subscription.ErrNotFound)
			r.OK(c.Reset(ctx, ref, "a/b", Target{Offset: new(id.Offset(0)), BatchIndex: 1}))
			r.hasBacklog("a/b", 5)
			r.OK(c.Expire(ctx, ref, "", Target{Offset: new(id.Offset(5))}))
			r.hasBacklog("a/b", 1)
			r.OK(c.Expire(ctx, ref, "late", Target{Time: new(time.Now().UnixMilli() + 1)}))
			r.hasBacklog("late", 0)
			r.hasBacklog("a/b", 1)

			consumer := r.Subscribe("late")
			r.Is(c.DeleteSubscription(ctx, ref, "late", false), subscription.ErrBusy)
			r.OK(c.DeleteSubscription(ctx, ref, "late", true))
			r.AwaitClosed(consumer, subscription.ErrDeleted)
			consumer = r.Subscribe("a/b")
			r.OK(c.Unload(ctx, ref))
			r.AwaitClosed(consumer, topic.ErrMoved)
			r.OK(c.Truncate(ctx, ref))
			if start, _ := r.Log().Bounds(); start != 6 || r.backlog("a/b") != 0 {
				t.Fatalf("the truncated log starts at %d", start)
			}

			r.OK(c.Terminate(ctx, ref.Topic))
			r.Is(gatewaytest.Send(r.Log().Append, r.Kafka(1, 1)), managedlog.ErrTerminated)
			for partition := range int32(2) {
				if s, err := c.Stats(ctx, Ref{ref.Topic, partition}); err != nil || !s.Terminated {
					t.Fatalf("partition %d has not ended (%v)", partition, err)
				}
			}
			_, err = c.Stats(ctx, Ref{ref.Topic, 2})
			r.Is(err, catalog.ErrNotFound)
			_, err = r.near.gateway.Catalog().Delete(ctx, r.Name)
			r.OK(err)
			r.Another(catalog.Spec{Partitions: 2})
			_, err = c.Stats(ctx, ref)
			r.Is(err, catalog.ErrNotFound)
			r.Is(c.Terminate(ctx, ref.Topic), catalog.ErrNotFound)
		})
	}
}

func TestNonPersistentTopicHasStatsAndNothingStored(t *testing.T) {
	r := newRig(t, true)
	c, ctx := r.near.client, t.Context()
	r.Subscribe("live")
	if s, err := c.Stats(ctx, r.ref); err != nil || len(s.Subscriptions) != 1 {
		t.Fatalf("the stats are %+v (%v)", s, err)
	}
	r.Is(c.Skip(ctx, r.ref, "live", 1), ErrVolatile)
	r.Is(c.Terminate(ctx, r.ref.Topic), ErrVolatile)
	r.OK(c.Unload(ctx, r.ref))
}

func TestCallFollowsASlotThatMoves(t *testing.T) {
	r := newRig(t, false)
	c, ctx := r.near.client, t.Context()
	r.Put(r.Kafka(5, 1))
	r.OK(c.CreateSubscription(ctx, r.ref, "billing", Target{Earliest: true}, nil))
	r.OK(r.far.server.Close())
	r.Eventually("the connection is seen to be down", func() bool {
		_, err := c.peer(r.far.gateway.Slots().Self(), service())
		return err != nil
	})
	skipped := make(chan error)
	go func() { skipped <- c.Skip(ctx, r.ref, "billing", 2) }()
	r.OK(r.far.gateway.Close(ctx))
	r.OK(<-skipped)
	r.Gateway = r.near.gateway
	r.hasBacklog("billing", 3)
	r.Eventually("the connection is given up", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.peers) == 0
	})
}

func TestOnlyAnIdempotentCallIsRepeatedAfterAnUnknownOutcome(t *testing.T) {
	r := newRig(t, false)
	r.Put(r.Kafka(5, 1))
	r.Create("billing")
	// The owner does what it is asked, and every other time fails to say so.
	var runs atomic.Int32
	calls := map[rpc.Method]rpc.CallHandler{}
	for number, m := range methods() {
		calls[number] = func(ctx context.Context, head []byte) (rpc.Response, error) {
			if _, err := r.far.client.serve(ctx, m, head); err != nil {
				return rpc.Response{}, err
			}
			if runs.Add(1)%2 == 1 {
				return rpc.Response{}, ErrUnavailable
			}
			return rpc.Response{Body: [][]byte{[]byte("{}")}}, nil
		}
	}
	r.far.server.Register(service(), rpc.Handlers{Ping: func([]byte) error { return nil }, Calls: calls})

	r.OK(r.near.client.Reset(t.Context(), r.ref, "billing", Target{Earliest: true}))
	r.Is(r.near.client.Skip(t.Context(), r.ref, "billing", 2), ErrUnavailable)
	if r.hasBacklog("billing", 3); runs.Load() != 3 {
		t.Fatalf("%d calls ran, want 3", runs.Load())
	}
}

func TestUnreachableOwnerIsReportedAsUnavailable(t *testing.T) {
	r := newRig(t, false)
	r.far.deaf.Store(true) // a closed port would be taken for a crash, and the slot would move
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := r.near.client.Stats(ctx, r.ref)
	r.Is(err, ErrUnavailable)
}

func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(`{"log":{"topic":"000102030405060708090a0b0c0d0e0f","partition":1},"name":"a","target":{"offset":3}}`))
	f.Add([]byte(`{"log":{"topic":"000102030405060708090a0b0c0d0e0f00"}}`))
	f.Fuzz(func(t *testing.T, head []byte) {
		if _, err := parseRequest(head); err != nil && !errors.Is(err, ErrInvalid) {
			t.Fatalf("got %v", err)
		}
	})
}
