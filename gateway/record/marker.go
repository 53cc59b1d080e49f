package record

import (
	"encoding/binary"

	"sluice/internal/id"
)

// Outcome is how a transaction ended. The numbers never change.
type Outcome uint8

// The outcomes.
const (
	Abort  Outcome = 1
	Commit Outcome = 2
)

func (o Outcome) String() string {
	if o == Commit {
		return "commit"
	}
	return "abort"
}

// Marker ends a transaction in one log.
type Marker struct {
	Txn     id.Txn  `json:"txn"`
	Outcome Outcome `json:"outcome"`
	// ProducerEpoch and CoordinatorEpoch are only shown to Kafka's clients.
	ProducerEpoch    int16    `json:"producerEpoch,omitempty"`
	CoordinatorEpoch id.Epoch `json:"coordinatorEpoch,omitempty"`
}

// Batch returns the marker as a Kafka control batch, whichever protocol's transaction
// it ends. That began at first, and was written by producer if that is idempotent.
func (m Marker) Batch(producer Producer, first id.Offset, now int64) Batch {
	order := binary.BigEndian
	builder := NewKafkaBuilder(0, 0)
	builder.Add(&Record{
		Timestamp: now,
		Key:       order.AppendUint32(nil, uint32(m.Outcome-Abort)),             // version 0, then the type
		Value:     order.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)), // version 0
	})
	k := kafkaBatch(builder.Finish(1, 0).B) // too small to be worth giving back
	order.PutUint16(k[attributesAt:], transactionalBit|controlBit)
	header := Header{Format: Kafka, Count: 1, AppendTime: now, MaxTimestamp: now, Txn: m.Txn, Marker: m.Outcome, TxnStart: first}
	if producer.Idempotent {
		header.Producer = Producer{Idempotent: true, ID: producer.ID, Epoch: max(m.ProducerEpoch, producer.Epoch), Sequence: -1}
		order.PutUint64(k[producerIDAt:], uint64(producer.ID))
		order.PutUint16(k[producerEpochAt:], uint16(header.Producer.Epoch))
	}
	order.PutUint32(k[crcAt:], k.checksum())
	return Batch{Header: header, Payload: k}
}

// IsTransactional reports whether a Kafka payload says that it is part of a transaction.
func IsTransactional(payload []byte) bool {
	return len(payload) >= recordsAt && kafkaBatch(payload).int16(attributesAt)&transactionalBit != 0
}
