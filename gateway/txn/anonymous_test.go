package txn

import (
	"testing"
	"time"

	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/internal/id"
)

func TestAnonymousTransactionIsDrivenThroughAnyGateway(t *testing.T) {
	r := newRig(t)
	ctx, lane := t.Context(), uint64(0)
	for r.Gateway.Slots().Owner(r.owner.slotOfLane(lane)).Node != 1 {
		lane++
	}
	serial, err := r.owner.Begin(ctx, Caller{}, lane, time.Hour)
	r.OK(err)
	txn, log := Anonymous(lane, serial), id.Log{Topic: r.Record().ID, Partition: r.Index}
	r.OK(r.owner.Enlist(ctx, Caller{}, txn, []Member{{Participant: Subscription(log, "s")}, {Participant: Subscription(log, "absent")}}))

	r.Put(r.Pulsar(0, 1))
	c, saved := r.Subscribe("s"), make(chan error, 1)
	r.OK(c.Subscription().Admit(txn))
	r.OK(c.Stage(ctx, subscription.TxnAcks{Txn: txn, Acks: []subscription.Ack{{}}}, func(err error) { saved <- err }))
	r.OK(<-saved)
	r.OK(r.owner.Decide(ctx, Caller{}, txn, record.Commit))
	r.Eventually("the ack is applied", func() bool { return c.Subscription().Acked(0) })
	r.OK(r.owner.Decide(ctx, Caller{}, txn, record.Commit))
	r.Is(r.owner.Decide(ctx, Caller{}, txn, record.Abort), ErrState)
	r.Is(r.owner.Enlist(ctx, Caller{}, txn, nil), ErrState)
	r.Is(r.owner.Decide(ctx, Caller{}, Anonymous(lane, serial+1), record.Commit), ErrNotFound)

	// Told late, the owner changes nothing; and another gateway does not claim to have.
	late := applyRequest{Participant: Subscription(log, "s"), Marker: record.Marker{Txn: txn, Outcome: record.Commit}}
	r.OK(c.Subscription().Seek(ctx, 0))
	_, err = r.owner.apply(ctx, late)
	r.OK(err)
	if _, err := r.coordinator.apply(ctx, late); err == nil || c.Subscription().Acked(0) {
		t.Fatalf("a gateway that is not the owner answered %v; acknowledged: %v", err, c.Subscription().Acked(0))
	}
}
