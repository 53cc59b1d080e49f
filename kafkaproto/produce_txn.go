package kafkaproto

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/managedlog"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/metadata"
)

// maxVouched bounds the producers that a connection remembers. Clients have one.
const maxVouched = 64

// vouched is the transactional ids to which, by their coordinators' word, a connection's
// producer ids belong. A log knows only the producer id, which anyone could send.
type vouched map[id.Producer]string

func (v *vouched) add(producer id.Producer, name string) {
	if *v == nil || len(*v) >= maxVouched {
		*v = vouched{}
	}
	(*v)[producer] = name
}

func (v vouched) has(producer id.Producer, name string) bool {
	known, ok := v[producer]
	return ok && known == name
}

// authorizeBatches refuses all of a request that has a transactional batch without the right to its id.
func (s *session) authorizeBatches(req *kmsg.ProduceRequest, parts []producePart) error {
	for i := range parts {
		switch {
		case !parts[i].transactional:
		case req.TransactionID == nil:
			return refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id in its request")
		default:
			return s.authorize(auth.Write, s.txnResource(*req.TransactionID))
		}
	}
	return nil
}

// joinTxn finds the transaction of each transactional batch. For the partitions
// that it is new to, it asks the coordinator, once: Version 12 adds them to it
// (KIP-890), and before that the client must have.
func (s *session) joinTxn(ctx context.Context, req *kmsg.ProduceRequest, parts []producePart) {
	var joining []*producePart
	var participants []txn.Participant
	for i := range parts {
		part := &parts[i]
		if !part.transactional || !part.await(ctx, noEpoch) {
			continue
		}
		if part.topic.Mode == metadata.WriteForward && s.server.gateway.Catalog().Sync(ctx) == nil {
			part.topic = cmp.Or(s.server.gateway.Catalog().ByID(part.topic.ID), part.topic) // it may just have been promoted
		}
		if part.topic.Mode == metadata.WriteForward {
			part.err = managedlog.ModeError(part.topic.Mode)
			continue
		}
		var admitted bool
		switch part.txn, admitted = part.log.TxnOf(part.producer); {
		case admitted && (!s.authority().Enforced() || s.order.vouched.has(part.producer.ID, *req.TransactionID)):
		case len(joining) > 0 && (joining[0].producer.ID != part.producer.ID || joining[0].producer.Epoch != part.producer.Epoch):
			part.err = refuse(kerr.InvalidProducerIDMapping, "the transactional batches of a request must be of one producer")
		default:
			joining = append(joining, part)
			participants = append(participants, txn.Log(id.Log{Topic: part.topic.ID, Partition: part.lane.partition}))
		}
	}
	if len(joining) == 0 {
		return
	}
	producer := joining[0].producer
	errs := s.server.txns.Join(ctx, txn.Joining{
		Ref: s.txnRef(*req.TransactionID, int64(producer.ID), producer.Epoch), Participants: participants, Add: req.Version >= 12,
		Admit: func(i int, txn id.Txn) error {
			joining[i].txn = txn
			return joining[i].log.Admit(txn, producer)
		},
	})
	for i, err := range errs {
		switch refusal := txnRefusal(err); {
		case err == nil:
			s.order.vouched.add(producer.ID, *req.TransactionID)
		case errors.Is(err, txn.ErrNotEnlisted) && req.Version >= 11:
			joining[i].err = refuse(kerr.TransactionAbortable, "%v", err)
		case refusal != nil:
			joining[i].err = refuse(refusal, "%v", err)
		case isClosed(joining[i].log.Done()):
			joining[i].err = refuse(kerr.NotLeaderForPartition, "%v", err)
		default: // the one code that every producer retries, and takes for "not stored"
			joining[i].err = refuse(kerr.NotEnoughReplicas, "cannot add the partition to the transaction yet: %v", err)
		}
	}
}
