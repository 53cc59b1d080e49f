package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/slot"
	"sluice/gateway/txn"
	"sluice/internal/id"
)

// txnNamed scopes a transactional id to the connection's namespace.
func (s *session) txnNamed(name string) txn.Name { return txn.Name{Namespace: s.namespace, ID: name} }

func (s *session) txnRef(name string, producer int64, epoch int16) txn.Ref {
	return txn.Ref{Name: s.txnNamed(name), Producer: txn.Producer{ID: id.Producer(producer), Epoch: epoch}}
}

// txnRefusal is the code for an error on which the transaction coordinator has decided, or nil.
func txnRefusal(err error) *kerr.Error {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(txn.ErrInvalid):
		return kerr.InvalidRequest
	case is(txn.ErrTimeout):
		return kerr.InvalidTransactionTimeout
	case is(txn.ErrNotFound):
		return kerr.TransactionalIDNotFound
	case is(txn.ErrUnknownProducer):
		return kerr.InvalidProducerIDMapping
	case is(txn.ErrFenced), is(txn.ErrEnded): // only a timeout or a successor ends it under a producer that waits
		return kerr.InvalidProducerEpoch
	case is(txn.ErrState), is(txn.ErrNotEnlisted), is(txn.ErrTooLarge):
		return kerr.InvalidTxnState
	}
	return nil
}

// txnErrorCode is the wire code for an error of the transaction coordinator.
// PRODUCER_FENCED is only for the versions that know it.
func txnErrorCode(err error, knowsFenced bool) int16 {
	switch refusal := txnRefusal(err); {
	case err == nil, isDenial(err):
		return errorCode(err)
	case knowsFenced && errors.Is(err, txn.ErrFenced):
		return kerr.ProducerFenced.Code
	case refusal != nil:
		return refusal.Code
	case errors.Is(err, txn.ErrConcurrent):
		return kerr.ConcurrentTransactions.Code
	case errors.Is(err, slot.ErrNotOwner), errors.Is(err, managedlog.ErrClosed):
		return kerr.NotCoordinator.Code
	}
	// Every client retries this code, and every request is safe to repeat.
	return kerr.CoordinatorNotAvailable.Code
}

// addPartitionsToTxn serves AddPartitionsToTxn, all or none. Version 2 knows
// PRODUCER_FENCED. Those from 4 on are for calls between Kafka's brokers.
func (s *session) addPartitionsToTxn(ctx context.Context, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	var (
		participants []txn.Participant
		codes        []*int16 // of participants
		code         int16
	)
	topics := s.topics(auth.Write).unless(s.authorize(auth.Write, s.txnResource(req.TransactionalID)))
	for _, t := range req.Topics {
		answers := make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			answers[i].Partition = index
			if topic, err := topics.withPartition(ctx, t.Topic, index); err != nil {
				answers[i].ErrorCode, code = groupErrorCode(err), kerr.OperationNotAttempted.Code
			} else {
				participants, codes = append(participants, txn.Log(id.Log{Topic: topic.ID, Partition: index})), append(codes, &answers[i].ErrorCode)
			}
		}
	}
	if code == 0 && len(participants) > 0 {
		code = txnErrorCode(s.addToTxn(ctx, s.txnRef(req.TransactionalID, req.ProducerID, req.ProducerEpoch), participants...), req.Version >= 2)
	}
	for _, each := range codes {
		*each = code
	}
	return resp
}

// addOffsetsToTxn serves AddOffsetsToTxn. Version 2 knows PRODUCER_FENCED.
func (s *session) addOffsetsToTxn(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	err := s.authorizeTxn(req.TransactionalID, req.Group)
	if err == nil {
		err = s.addToTxn(ctx, s.txnRef(req.TransactionalID, req.ProducerID, req.ProducerEpoch), txn.Group(s.groupNamed(req.Group)))
	}
	resp.ErrorCode = txnErrorCode(err, req.Version >= 2)
	return resp
}

func (s *session) addToTxn(ctx context.Context, ref txn.Ref, participants ...txn.Participant) error {
	return s.server.txns.Add(ctx, ref, participants, s.connected)
}

// endTxn serves EndTxn. Version 2 knows PRODUCER_FENCED, and 5 gives the producer
// a new epoch for each transaction (KIP-890).
func (s *session) endTxn(ctx context.Context, req *kmsg.EndTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	ref, outcome := s.txnRef(req.TransactionalID, req.ProducerID, req.ProducerEpoch), record.Abort
	if req.Commit {
		outcome = record.Commit
	}
	var next txn.Producer
	err := s.authorize(auth.Write, s.txnResource(req.TransactionalID))
	if err == nil {
		next, err = s.server.txns.End(ctx, ref.Name, txn.Ender{Producer: ref.Producer, Raise: req.Version >= 5, Connected: s.connected}, outcome)
	}
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = txnErrorCode(err, req.Version >= 2), -1, -1
	switch {
	case err == nil:
		resp.ProducerID, resp.ProducerEpoch = int64(next.ID), next.Epoch
	case errors.Is(err, txn.ErrSuspect):
		s.abort(err)
		_ = s.conn.Close() // a client that still waits for the answer connects again, and repeats the request
	}
	return resp
}
