package txn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type node struct {
	*Coordinator
	stop func()
	// before, if set, runs ahead of each call from another gateway, and after behind it.
	before, after sync.Map // of rpc.Method to func() error
}

func startNode(t *testing.T, cluster *gatewaytest.Cluster, number id.Node) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g := cluster.Start(t, func(c *gateway.Config) { c.Self = metadata.Gateway{Node: number, PeerAddr: listener.Addr().String()} })
	peers := client.New(g, nil)
	n := &node{Coordinator: New(Config{Gateway: g, Peers: peers})}
	hook := func(hooks *sync.Map, method rpc.Method) error {
		if f, ok := hooks.Load(method); ok {
			return f.(func() error)()
		}
		return nil
	}
	handlers := n.handlers()
	for method, serve := range handlers.Calls {
		handlers.Calls[method] = func(ctx context.Context, head []byte) (rpc.Response, error) {
			if err := hook(&n.before, method); err != nil {
				return rpc.Response{}, err
			}
			resp, err := serve(ctx, head)
			return resp, errors.Join(err, hook(&n.after, method))
		}
	}
	server := rpc.NewServer(rpc.ServerConfig{Cluster: g.Cluster().ID})
	server.Register(service(), handlers)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	n.stop = sync.OnceFunc(func() {
		n.Close()
		peers.Close()
		if err := errors.Join(g.Close(context.Background()), server.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(n.stop)
	return n
}

// rig is two gateways: one coordinates a name, and the other owns a partition.
type rig struct {
	*gatewaytest.Topic
	coordinator, owner *node
	ref                Ref
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	cluster := gatewaytest.New(t)
	r := &rig{coordinator: startNode(t, cluster, 1), owner: startNode(t, cluster, 2)}
	r.Topic = &gatewaytest.Topic{TB: t, Cluster: cluster, Gateway: r.owner.gateway}
	slots := r.Gateway.Slots()
	r.Eventually("the slots are shared", func() bool {
		return len(slots.Claims()) == slots.Count()/2 && len(r.coordinator.gateway.Slots().Claims()) == slots.Count()/2
	})
	r.OK(slots.Sync(t.Context()))
	r.Topic = r.Another(catalog.Spec{Partitions: 64})
	for slots.Owner(slots.OfPartition(r.Name, r.Index)).Node != 2 {
		r.Index++
	}
	for i := 0; i == 0 || slots.Owner(slots.OfKey(catalog.Default(), r.ref.Name.ID)).Node != 1; i++ {
		r.ref.Name = Name{Namespace: catalog.Default(), ID: fmt.Sprint("\xff", i)}
	}
	var err error
	r.ref.Producer, err = r.coordinator.Init(t.Context(), r.ref.Name, nil, time.Minute)
	r.OK(err)
	return r
}

// write adds the partition to the transaction, from its owner, and appends a record.
func (r *rig) write() error {
	log, b := r.Log(), r.Kafka(1, 1)
	b.Producer = record.Producer{Idempotent: true, ID: r.ref.Producer.ID, Epoch: r.ref.Producer.Epoch}
	err := r.owner.Join(r.Context(), Joining{
		Ref: r.ref, Participants: []Participant{Log(id.Log{Topic: r.Record().ID, Partition: r.Index})}, Add: true,
		Admit: func(_ int, txn id.Txn) error {
			b.Txn = txn
			return log.Admit(txn, b.Producer)
		},
	})[0]
	if err != nil {
		return err
	}
	return gatewaytest.Send(log.Append, b)
}

func (r *rig) end(outcome record.Outcome) {
	r.Helper()
	var err error
	r.ref.Producer, err = r.coordinator.End(r.Context(), r.ref.Name, Ender{Producer: r.ref.Producer, Raise: true}, outcome)
	r.OK(err)
}

func (r *rig) awaitPhase(on *node, want Phase) {
	r.Helper()
	r.Eventually("the transaction's phase changes", func() bool {
		d, err := on.Describe(r.Context(), r.ref.Name)
		return err == nil && d.Phase == want
	})
}

func (r *rig) expectLog(stable, end id.Offset, visible int) {
	r.Helper()
	got, err := r.Log().Committed().Read(r.Context(), 0, 1<<20)
	r.OK(err)
	defer got.Release()
	if _, has := r.Log().Bounds(); has != end || got.Stable != stable || len(got.List) != visible {
		r.Fatalf("the log is stable to %d and ends at %d, and shows %d batches", got.Stable, has, len(got.List))
	}
}

func TestOutcomeThatOvertakesAJoinCancelsIt(t *testing.T) {
	r := newRig(t)
	r.coordinator.after.Store(methodEnlist, func() error {
		_, err := r.coordinator.Init(r.Context(), r.ref.Name, nil, time.Minute) // which waits for the abort
		return err
	})
	r.Is(r.write(), ErrEnded)
	r.expectLog(0, 0, 0)
}

func TestNextCoordinatorFinishesWhatWasDecided(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	r.owner.before.Store(methodApply, func() error { return client.ErrUnavailable })
	r.end(record.Commit)
	r.expectLog(0, 1, 0)
	r.coordinator.stop()
	r.Eventually("the marker is written, with no word to the new coordinator", func() bool { return r.Log().Stable() == 2 })
	r.expectLog(2, 2, 1)
}

func TestParticipantThatIsToldAgainWritesNoSecondMarker(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	r.owner.after.Store(methodApply, func() error {
		r.owner.after.Delete(methodApply)
		return client.ErrUnavailable // as if the answer were lost
	})
	r.end(record.Abort)
	r.OK(r.write()) // which waits for that transaction to have ended
	r.expectLog(2, 3, 0)
}

func TestDeletedTopicHoldsUpNoTransaction(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	_, err := r.Gateway.Catalog().Delete(r.Context(), r.Name)
	r.OK(err)
	r.end(record.Commit)
	r.awaitPhase(r.coordinator, Ended)
}

// edit changes the name's entry in its coordinator's memory.
func (r *rig) edit(change func(*shard, *entry)) *shard {
	slot, key := r.coordinator.locate(r.ref)
	s, err := r.coordinator.shardOf(r.Context(), slot)
	r.OK(err)
	r.OK(s.locked(func() error { change(s, s.entries[key]); return nil }))
	return s
}

func TestTimeoutAtTheLastEpochGivesTheProducerANewID(t *testing.T) {
	r := newRig(t)
	r.ref.Producer.Epoch = math.MaxInt16 - 1
	r.edit(func(_ *shard, e *entry) { e.Producer = r.ref.Producer })
	r.OK(r.write())
	r.edit(func(s *shard, e *entry) { s.armAfter(e, 0) })
	r.awaitPhase(r.coordinator, Ended)
	r.expectLog(2, 2, 0)
	r.Is(r.write(), ErrFenced)
	if next, err := r.coordinator.Init(r.Context(), r.ref.Name, &r.ref.Producer, time.Minute); err != nil || next.ID == r.ref.Producer.ID || next.Epoch != 0 {
		t.Fatalf("it started again as %+v, %v", next, err)
	}
}

func TestUnusedNameExpiresAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	r.end(record.Commit)
	r.awaitPhase(r.coordinator, Ended)
	s := r.edit(func(s *shard, e *entry) {
		if left := time.Until(e.due); left < NameExpiry-time.Minute {
			t.Errorf("it would expire in %v", left)
		}
		s.armAfter(e, 0)
	})
	r.Eventually("the name is forgotten", func() bool {
		_, err := r.coordinator.Describe(r.Context(), r.ref.Name)
		return errors.Is(err, ErrNotFound)
	})
	r.Is(r.write(), ErrUnknownProducer)
	for key := range s.table.Scan(table.Transactions) {
		t.Errorf("the table has %q", key)
	}
	if got := r.coordinator.bytes.Held(""); got != 0 {
		t.Errorf("%d bytes are still charged", got)
	}
}

func TestOperatorAbortsATransactionThatNoCoordinatorKnows(t *testing.T) {
	r := newRig(t)
	slot, _ := r.coordinator.locate(r.ref)
	b := r.Kafka(1, 1)
	b.Txn = newNamedID(slot)
	r.OK(r.Log().Admit(b.Txn, b.Producer))
	r.Put(b)
	r.OK(r.owner.Abort(r.Context(), r.Log(), b.Txn))
	r.expectLog(2, 2, 0)
}

func TestFullGatewayRefusesNewTransactionsAndEndsOpenOnes(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	r.coordinator.bytes.Add("", maxGatewayBytes)
	r.end(record.Commit)
	r.Is(r.write(), ErrNoRoom)
	r.expectLog(2, 2, 1)
}
