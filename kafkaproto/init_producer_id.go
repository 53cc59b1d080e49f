package kafkaproto

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/txn"
	"sluice/internal/id"
)

// initProducerID serves InitProducerId. From version 3 a producer may name the id
// that it had; without a transactional id it gets a new one all the same. Version 4
// knows PRODUCER_FENCED.
func (s *session) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	var (
		was, producer = (*txn.Producer)(nil), txn.Producer{}
		err           error
	)
	if req.Version >= 3 && (req.ProducerID != -1 || req.ProducerEpoch != -1) {
		was = &txn.Producer{ID: id.Producer(req.ProducerID), Epoch: req.ProducerEpoch}
	}
	switch denied := s.authorizeProducer(req.TransactionalID); {
	case denied != nil:
		resp.ErrorCode = errorCode(denied)
	case req.TransactionalID == nil:
		if producer.ID, err = s.server.gateway.NewProducerID(ctx); err != nil {
			resp.ErrorCode = errorCode(orElse(kerr.CoordinatorLoadInProgress, err))
		}
	case was != nil && (was.ID == -1 || was.Epoch == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	default:
		producer, err = s.server.txns.Init(ctx, s.txnNamed(*req.TransactionalID), was, time.Duration(req.TransactionTimeoutMillis)*time.Millisecond)
		resp.ErrorCode = txnErrorCode(err, req.Version >= 4)
	}
	if resp.ProducerID, resp.ProducerEpoch = -1, -1; resp.ErrorCode == 0 {
		resp.ProducerID, resp.ProducerEpoch = int64(producer.ID), producer.Epoch
	}
	return resp
}

func (s *session) authorizeProducer(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return s.authorize(auth.Write, s.txnResource(*transactionalID))
	case s.authority().AllowsSome(s.principal.Load(), auth.Write, auth.TopicKind, s.namespace):
		return nil
	}
	return s.authorize(auth.IdempotentWrite, s.clusterResource())
}
