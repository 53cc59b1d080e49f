package managedlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/gateway/record"
	"sluice/internal/id"
)

var errNotAtHand = errors.New("the ledger's summary is not in memory")

// judge marks the batches before stable whose transactions were aborted. It follows
// each from the ledger that has the batch to the one in which it is no longer open.
func (l *Log) judge(batches []record.Batch, stable id.Offset, summaryAt func(id.Offset) (*summary, error)) error {
	var pending []*record.Batch
	for i := range batches {
		if b := &batches[i]; b.Txn != (id.Txn{}) && b.Marker == 0 && b.End() <= stable {
			pending = append(pending, b)
		}
	}
	for at := id.Offset(0); len(pending) > 0; {
		at = max(at, pending[0].Base)
		s, err := summaryAt(at)
		if err != nil {
			return err
		}
		l.mu.Lock()
		pending = slices.DeleteFunc(pending, func(b *record.Batch) bool {
			if a, ok := s.aborted[b.Txn]; ok && b.Base < a.marker {
				b.Aborted, b.TxnStart = true, min(a.first, b.Base)
			}
			return b.Aborted || b.Base < s.end && s.find(b.Txn) < 0
		})
		end := s.end
		l.mu.Unlock()
		if end <= at {
			return fmt.Errorf("log %s has no marker for the transaction at offset %d", l.cfg.ID, at)
		}
		at = end
	}
	return nil
}

// judgeRead is judge for batches that were read when the log had made so many moves.
// Compaction may since have removed an aborted batch, and then its marker.
func (l *Log) judgeRead(b *Batches, summaryAt func(id.Offset) (*summary, error)) error {
	if !slices.ContainsFunc(b.List, func(b record.Batch) bool { return b.Txn != id.Txn{} }) {
		return nil
	}
	err := l.judge(b.List, b.Stable, summaryAt)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.moves != b.moves {
		return ErrChanged
	}
	return err
}

// summaryAtHand returns the summary of the ledger that covers an offset, if that takes no I/O.
func (l *Log) summaryAtHand(offset id.Offset) (*summary, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ledgers := l.meta.Ledgers
	if i := covering(ledgers, offset); i < len(ledgers) && ledgers[i].FirstOffset <= offset {
		if s := l.knownSummary(ledgers[i].ID); s != nil {
			return s, nil
		}
	}
	return nil, errNotAtHand
}

// summaries is summaryAtHand for a caller that can wait.
func (l *Log) summaries(ctx context.Context) func(id.Offset) (*summary, error) {
	return func(offset id.Offset) (*summary, error) {
		ledgers, i, err := l.ledgerAt(ctx, offset)
		if err != nil {
			return nil, err
		}
		return l.summaryOf(ctx, &ledgers[i])
	}
}

// Committed is a log as it is to a reader who may see only what transactions have
// committed. It ends at the stable offset, and has gaps for markers and aborted batches.
type Committed struct{ *Log }

// Committed returns that view of the log.
func (l *Log) Committed() Committed { return Committed{l} }

// Bounds returns the log's start and its stable offset.
func (c Committed) Bounds() (start, end id.Offset) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.meta.Start, c.stable()
}

// Read is the log's. From the stable offset to the log's end it finds nothing.
func (c Committed) Read(ctx context.Context, from id.Offset, maxBytes int) (Batches, error) {
	for at := from; ; {
		b, err := c.Log.Read(ctx, at, maxBytes)
		if b.End = b.Stable; err != nil || len(b.List) == 0 {
			return b, err
		}
		at = b.List[len(b.List)-1].End()
		b.List = slices.DeleteFunc(b.List, func(batch record.Batch) bool {
			hidden := batch.Marker != 0 || batch.Aborted || batch.End() > b.Stable
			if hidden {
				b.Bytes -= len(batch.Payload)
			}
			return hidden
		})
		if len(b.List) > 0 || at >= b.Stable {
			return b, nil
		}
		b.Release()
		maxBytes = max(maxBytes, minReadBytes)
		if err := ctx.Err(); err != nil {
			return Batches{}, err
		}
	}
}
