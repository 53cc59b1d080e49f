package pulsarproto

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

// maxStagingWords bounds the ids, and the words of their ack sets, that wait in one connection to be staged.
const maxStagingWords = 1 << 20

var errVolatileTxn = refuse(wire.NotAllowedError, "a non-persistent topic takes no part in transactions")

func (p *place) logID() id.Log { return id.Log{Topic: p.Topic().ID, Partition: p.Index()} }

// joinTxn has a participant that is loaded here admitted to a transaction.
func (s *session) joinTxn(ctx context.Context, of id.Txn, p txn.Participant, admit func(id.Txn) error) error {
	by := s.caller()
	return s.judged(by, of, s.server.txns.Join(ctx, txn.Joining{
		Ref: txn.Ref{Txn: of, By: by}, Participants: []txn.Participant{p}, Add: true,
		Admit: func(_ int, of id.Txn) error { return admit(of) },
	})[0])
}

// store gives a batch to the log. If its transaction has yet to be joined, it waits
// for that in the producer's line, as do all that come behind it meanwhile.
func (w *send) store(batch record.Batch) error {
	p := w.producer
	joined := func() bool { return batch.Txn == id.Txn{} || p.place.Admits(batch.Txn) && p.session.mayUse(batch.Txn) }
	if p.line.idle() && joined() {
		return w.storeNow(batch)
	}
	batch.Payload = bytes.Clone(batch.Payload) // which the send's reservation covers
	s := p.session
	s.queueUp(&p.line, s.server.timeouts.confirm, func(ctx context.Context) error {
		if p.failure == nil && !joined() {
			if err := s.joinTxn(ctx, batch.Txn, txn.Log(p.place.logID()), p.place.Admit); err != nil {
				return err
			}
		}
		return w.storeNow(batch)
	}, func(err error) {
		if err = sendFailure(err); !p.survives(err) {
			p.failure = err
		}
		w.settle(managedlog.Appended{}, err)
	})
	return nil
}

func (w *send) storeNow(batch record.Batch) error {
	if err := w.producer.failure; err != nil {
		return err
	}
	return sendFailure(w.producer.core.Send(batch, w.settle))
}

// sendFailure gives a transaction's refusal the one code on which clients drop a message.
func sendFailure(err error) error {
	if _, refused := txnRefusal(err); refused || errors.Is(err, managedlog.ErrTxnNotOpen) {
		return refuse(wire.NotAllowedError, "the message's transaction takes no more: %v", err)
	}
	return err
}

// stage has a consumer's acks staged in a transaction, in their order. saved may be nil.
func (c *consumer) stage(core *subscription.Consumer, t subscription.TxnAcks, saved func(error)) error {
	s, sub := c.session, core.Subscription()
	if !sub.Durable() {
		return refuse(wire.NotAllowedError, "a transaction can acknowledge only on a durable subscription of a persistent topic")
	}
	if saved == nil {
		saved = func(error) {}
	}
	words := int64(len(t.Acks))
	t.Acks = slices.Clone(t.Acks) // the reader uses their room again
	for i := range t.Acks {
		t.Acks[i].Unacked = slices.Clone(t.Acks[i].Unacked)
		words += int64(len(t.Acks[i].Unacked))
	}
	if s.staging.Add(words) > maxStagingWords {
		s.staging.Add(-words)
		return refuse(wire.TooManyRequests, "this connection has too many acks waiting for their transactions' coordinators")
	}
	s.queueUp(&c.line, s.server.timeouts.task, func(ctx context.Context) error {
		defer s.staging.Add(-words)
		if !sub.Admits(t.Txn) || !s.mayUse(t.Txn) {
			var refusal error // the subscription's, which asking again would not change
			err := persist(ctx, func() error {
				return s.joinTxn(ctx, t.Txn, txn.Subscription(c.place.logID(), sub.Name()), func(of id.Txn) error {
					refusal = sub.Admit(of)
					return nil
				})
			})
			if err = errors.Join(err, refusal); err != nil {
				return err
			}
		}
		return core.Stage(ctx, t, saved)
	}, saved)
	return nil
}
