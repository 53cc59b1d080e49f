package topic_test

import (
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/internal/id"
	"sluice/metadata"
)

// txnRig writes transactions straight into a log.
type txnRig struct{ *gatewaytest.Topic }

func newTxnRig(t *testing.T, policies metadata.Policies) txnRig {
	t.Parallel()
	return txnRig{gatewaytest.NewTopic(t, catalog.Spec{Overrides: policies})}
}

func (r txnRig) write(txn byte, n int, publishTime int64) {
	r.Helper()
	b := r.Pulsar(n, publishTime)
	b.Txn = id.Txn{15: txn}
	r.OK(r.Log().Admit(b.Txn, record.Producer{}))
	r.Put(b)
}

func (r txnRig) end(txn byte, outcome record.Outcome) {
	r.Helper()
	r.OK(r.Log().EndTxn(r.Context(), record.Marker{Txn: id.Txn{15: txn}, Outcome: outcome}))
}

func (r txnRig) consume(name string) *gatewaytest.Consumer {
	r.Helper()
	c := r.Subscribe(name)
	c.Flow(100)
	return c
}

func (r txnRig) equal(what string, got, want any) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r txnRig) backlog() topic.SubscriptionStats {
	r.Helper()
	stats, err := r.Partition().Stats(r.Context())
	r.OK(err)
	return stats.Subscriptions[0]
}

func TestOnlyCommittedRecordsAreShown(t *testing.T) {
	r := newTxnRig(t, metadata.Policies{})
	ctx, p, s, view := t.Context(), r.Partition(), r.Create("idle"), r.Gateway.Converter().Pulsar()
	r.write(1, 2, 10) // 0 and 1
	r.write(2, 2, 20) // 2 and 3
	_, found, err := p.Last(ctx, 0)
	r.OK(err)
	r.equal("there is a last message", found, false)
	r.end(1, record.Commit) // 4
	r.end(2, record.Abort)  // 5
	r.Put(r.Pulsar(2, 30))  // 6 and 7
	r.write(3, 2, 40)       // 8 and 9
	r.end(3, record.Abort)  // 10
	r.write(4, 2, 50)       // 11 and 12
	r.Put(r.Pulsar(2, 60))  // 13 and 14

	last, _, err := p.Last(ctx, 0)
	r.OK(err)
	r.equal("last", last, topic.Position{Offset: 6, BatchIndex: 1})
	r.equal("backlog", r.backlog().Backlog, int64(4))
	for _, offset := range []id.Offset{2, 4, 5, 10, 11, 13} {
		_, err := p.Read(ctx, offset, view)
		r.Is(err, topic.ErrNoMessage)
	}
	second, err := p.Peek(ctx, s, 1, view)
	r.OK(err)
	r.equal("the second message", second.Offset, id.Offset(6))
	_, err = p.Peek(ctx, s, 2, view)
	r.Is(err, topic.ErrNoMessage)
	for at, want := range map[int64]id.Offset{15: 6, 35: 11, 55: 13} {
		got, err := p.SeekTime(ctx, at)
		r.OK(err)
		r.equal("seek", got, want)
	}
	r.OK(p.Skip(ctx, s, 3))
	r.equal("floor after a skip", s.Floor(), id.Offset(7))

	c := r.consume("live")
	r.AwaitDelivered(c, 0, 6)
	r.OK(p.Subscriptions().Create(ctx, subscription.Spec{Name: "late", Durable: true, Start: subscription.Latest}))
	late := r.consume("late")
	r.equal("backlog beyond the stable offset", late.Subscription().Stats().Backlog, int64(0))
	r.write(4, 2, 70) // 15 and 16
	r.end(4, record.Commit)
	r.AwaitDelivered(c, 0, 6, 11, 13, 15)
	r.AwaitDelivered(late, 15)
}

func TestGapAtTheEndHoldsNothingBack(t *testing.T) {
	r := newTxnRig(t, metadata.Policies{})
	p, s := r.Partition(), r.Create("idle")
	r.write(1, 2, 10)
	r.end(1, record.Commit)
	r.OK(p.Tend(t.Context()))
	r.write(2, 2, 20)
	r.end(2, record.Abort)
	s.Acknowledge(0, 2)
	r.OK(p.Tend(t.Context()))
	r.OK(s.Save(t.Context()))
	r.equal("hold", p.Subscriptions().Hold(), id.Offset(6))
}

func TestUndecidedRecordsAreNeitherBacklogNorExpired(t *testing.T) {
	r := newTxnRig(t, metadata.Policies{})
	p, s := r.Partition(), r.Create("idle")
	r.Put(r.Pulsar(2, 10))
	before := r.backlog()
	r.write(1, 5000, 20)
	if now := r.backlog(); now.Backlog != 2 || now.BacklogBytes > 10*before.BacklogBytes {
		t.Fatalf("the backlog grew from %+v to %+v", before, now)
	}
	r.OK(p.Expire(t.Context(), []*subscription.Subscription{s}, time.Now().Add(time.Hour).UnixMilli()))
	r.equal("floor", s.Floor(), id.Offset(2))
	r.end(1, record.Commit)
	r.equal("backlog", r.backlog().Backlog, int64(5000))
}

func TestTopicHasNotEndedWhileATransactionIsOpen(t *testing.T) {
	r := newTxnRig(t, metadata.Policies{})
	r.Put(r.Pulsar(1, 10))
	r.write(1, 1, 20)
	peers := client.New(r.Gateway, nil)
	defer peers.Close()
	r.OK(peers.Terminate(t.Context(), r.Record()))
	r.Partition().Refresh()
	c := r.consume("live")
	r.AwaitDelivered(c, 0)
	c.Subscription().Acknowledge(0, 1)
	r.OK(c.Subscription().Save(t.Context()))
	r.end(1, record.Commit)
	r.AwaitDelivered(c, 0, 1)
	_, ended, _ := c.Told()
	r.equal("ended before its last message", ended, false)
	c.Subscription().Acknowledge(0, 2)
	r.Eventually("it has ended", func() bool {
		_, ended, _ := c.Told()
		return ended
	})
}
