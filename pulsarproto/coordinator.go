package pulsarproto

import (
	"context"
	"math"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

// Any gateway serves any coordinator's commands, by forwarding them, and holds them
// while there is no coordinator. Go's client acts on no error code, and stays with
// the gateway that it first found for as long as the connection lasts.

// coordinatorPause follows a call to a coordinator that may yet succeed.
const coordinatorPause = 100 * time.Millisecond

// txnOf reads the two halves of a transaction's id, which clients set to 0 or -1
// when there is none. Then the id is zero.
func txnOf(least, most int64) id.Txn {
	if least <= 0 && most <= 0 {
		return id.Txn{}
	}
	return txn.Anonymous(uint64(most), uint64(least))
}

// txnRefusal returns the code for what a coordinator has refused for good.
func txnRefusal(err error) (wire.Code, bool) {
	switch {
	case isAny(err, txn.ErrNotFound):
		return wire.TransactionNotFound, true
	case isAny(err, txn.ErrShare):
		return wire.TooManyRequests, true
	case isAny(err, txn.ErrState, txn.ErrEnded):
		return wire.InvalidTxnStatus, true
	}
	return wire.NotAllowedError, isAny(err, txn.ErrInvalid, txn.ErrTimeout, txn.ErrTooLarge)
}

// persist makes a call that may be repeated until it has an answer, or ctx ends.
func persist(ctx context.Context, call func() error) error {
	for {
		if err := call(); err == nil || errorCode(err) != wire.ServiceNotReady || pause(ctx, coordinatorPause) != nil {
			return err
		}
	}
}

// coordinatorConnect serves CoordinatorConnect.
func (s *session) coordinatorConnect(cmd *wire.CoordinatorConnect) {
	resp := &wire.CoordinatorConnectResponse{RequestID: cmd.RequestID}
	if err := txn.CheckLane(cmd.TcID); err != nil {
		resp.Error.Set = true
		resp.Error.Value, resp.Message = s.explain(cmd.Type(), err)
	}
	s.out.put(resp)
}

// coordinate answers a request about a transaction, whose id Java needs even in an error.
func (s *session) coordinate(kind wire.Type, of *wire.TxnHead, serve func(context.Context) error) {
	answer := func(err error) {
		resp := &wire.TxnResponse{Kind: kind, RequestID: of.RequestID, TxnIDLeastBits: of.TxnIDLeastBits, TxnIDMostBits: of.TxnIDMostBits}
		if err != nil {
			if errorCode(err) == wire.ServiceNotReady { // on this one code, Java asks again
				err = refuse(wire.TransactionCoordinatorNotFound, "%v", err)
			}
			resp.Error.Set = true
			resp.Error.Value, resp.Message = s.explain(kind, err)
		}
		s.out.put(resp)
	}
	s.spawn(lane{}, func(context.Context) error {
		// It outlasts the reader, as a send does: Go fails a request that its connection leaves unanswered.
		ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.task)
		defer cancel()
		err := s.authenticated()
		if err == nil {
			err = persist(ctx, func() error { return serve(ctx) })
		}
		if s.ctx.Err() == nil {
			answer(err)
		}
		return nil
	}, answer)
}

// newTxn serves NewTxn.
func (s *session) newTxn(cmd *wire.NewTxn) {
	head := &wire.TxnHead{RequestID: cmd.RequestID, TxnIDMostBits: int64(cmd.TcID)}
	timeout := time.Duration(min(cmd.TxnTTLSeconds, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	s.coordinate(cmd.Type(), head, func(ctx context.Context) error {
		serial, err := s.server.txns.Begin(ctx, s.caller(), cmd.TcID, timeout)
		head.TxnIDLeastBits = int64(serial)
		return err
	})
}

// addPartitions serves AddPartitionToTxn.
func (s *session) addPartitions(cmd *wire.AddPartitionToTxn) {
	s.enlist(cmd.Type(), &cmd.TxnHead, cmd.Partitions, func(int) use { return use{op: auth.Write} })
}

// addSubscriptions serves AddSubscriptionToTxn.
func (s *session) addSubscriptions(cmd *wire.AddSubscriptionToTxn) {
	var topics []string
	for _, sub := range cmd.Subscription {
		if err := checkSizes([]string{sub.Subscription}); err != nil {
			s.coordinate(cmd.Type(), &cmd.TxnHead, func(context.Context) error { return err })
			return
		}
		topics = append(topics, sub.Topic)
	}
	s.enlist(cmd.Type(), &cmd.TxnHead, topics, func(i int) use { return use{op: auth.Read, subscription: cmd.Subscription[i].Subscription} })
}

// enlist adds a participant for each of some topics. The name of a partitioned
// topic adds none: a partition joins by itself when it is first used.
func (s *session) enlist(kind wire.Type, of *wire.TxnHead, topics []string, useOf func(int) use) {
	s.coordinate(kind, of, func(ctx context.Context) error {
		var members []txn.Member
		for i, name := range topics {
			address, err := catalog.ParseAddress(name)
			if err != nil {
				return err
			}
			u := useOf(i)
			t, partition, err := s.resolve(ctx, address, u)
			switch {
			case err != nil:
				return err
			case t.Name.Volatile:
				return errVolatileTxn
			case partition < 0:
				continue
			}
			log := id.Log{Topic: t.ID, Partition: partition}
			m := txn.Member{Participant: txn.Log(log), Omitted: uint16(len(address.String()) - len(name))}
			if u.op == auth.Read {
				m.Participant = txn.Subscription(log, u.subscription)
			}
			members = append(members, m)
		}
		by, in := s.caller(), txnOf(of.TxnIDLeastBits, of.TxnIDMostBits)
		return s.judged(by, in, s.server.txns.Enlist(ctx, by, in, members))
	})
}

// endTxn serves EndTxn.
//
// Pulsar forgets a transaction as it ends, so a client that missed the answer cannot
// learn that it committed. We answer it again, except where no answer can have been
// missed: Go asks again only on a new connection. Java may on the same, after a timeout.
func (s *session) endTxn(cmd *wire.EndTxn) {
	s.coordinate(cmd.Type(), &cmd.TxnHead, func(ctx context.Context) error {
		outcome := record.Abort
		switch cmd.TxnAction {
		case wire.Some[int32](wire.Commit):
			outcome = record.Commit
		case wire.Some[int32](wire.Abort):
		default:
			return refuse(wire.NotAllowedError, "the request says neither to commit nor to abort")
		}
		by, of := s.caller(), txnOf(cmd.TxnIDLeastBits, cmd.TxnIDMostBits)
		if s.own.ended.has(of) {
			return txn.ErrNotFound
		}
		err := s.judged(by, of, s.server.txns.Decide(ctx, by, of, outcome))
		if err == nil && s.client.isGo() {
			s.own.ended.add(of)
		}
		return err
	})
}

// endTxnOn answers what Pulsar's coordinator sends to its brokers.
func (s *session) endTxnOn(cmd *wire.EndTxnOn) {
	s.coordinate(cmd.Type(), &cmd.TxnHead, func(context.Context) error {
		return refuse(wire.NotAllowedError, "only the coordinator ends a transaction in a partition or a subscription; send it EndTxn")
	})
}
