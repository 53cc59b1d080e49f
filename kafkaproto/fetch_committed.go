package kafkaproto

import (
	"slices"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// readCommitted is the isolation level at which a consumer sees only what transactions have committed.
const readCommitted = 1

// reach is the offset before which the client may be sent records.
func (p *fetchPart) reach() id.Offset {
	if p.committed {
		return p.stable
	}
	return p.end
}

// dropUnstable takes out the batches that may yet be aborted, or that follow such a one.
func (p *fetchPart) dropUnstable() {
	b := &p.batches
	for n := len(b.List); n > 0 && b.List[n-1].End() > p.reach(); n-- {
		b.List, b.Bytes = b.List[:n-1], b.Bytes-len(b.List[n-1].Payload)
	}
}

type abortedTxn struct {
	producer id.Producer
	first    id.Offset
}

// abortedTxns lists the aborted transactions that the batches are of, by first offset.
// A client drops a producer's batches from there to its next abort marker.
func abortedTxns(batches []record.Batch) (list []abortedTxn) {
	var listed map[id.Producer]bool // until its marker
	for i := range batches {
		b := &batches[i]
		if !b.Producer.Idempotent || !b.Aborted && b.Marker != record.Abort {
			continue
		}
		if !listed[b.Producer.ID] {
			list = append(list, abortedTxn{b.Producer.ID, b.TxnStart})
		}
		if listed == nil {
			listed = map[id.Producer]bool{}
		}
		listed[b.Producer.ID] = b.Marker == 0
	}
	slices.SortFunc(list, func(a, b abortedTxn) int { return int(a.first - b.first) })
	return list
}
