package topic

import (
	"context"
	"fmt"

	"sluice/gateway/subscription"
	"sluice/internal/id"
)

// MaxExamined bounds the messages that one look at a partition counts.
const MaxExamined = 10_000

// PeekBack returns the nth message, from 0, counting back from the last, or ErrNoMessage.
func (p *Partition) PeekBack(ctx context.Context, n int64, view subscription.View) (Message, error) {
	start, end := p.shown.Bounds()
	// A log is read forwards, so go back in steps that double.
	for reach, from := id.Offset(n+1), end; n >= 0 && n < MaxExamined && from > start; reach *= 2 {
		var last []id.Offset
		from = max(end-reach, start)
		err := p.records(ctx, from, func(offset, message id.Offset) bool {
			if offset < end && (len(last) == 0 || last[len(last)-1] != message) {
				last = append(last[max(int64(len(last))-n, 0):], message)
			}
			return offset < end
		})
		if err != nil {
			return Message{}, err
		}
		if int64(len(last)) > n {
			return p.Read(ctx, last[0], view)
		}
	}
	return Message{}, fmt.Errorf("%w at position %d from the end", ErrNoMessage, n+1)
}

// Tally is a backlog as it was found by reading it.
type Tally struct {
	Messages int64     `json:"messages"` // a Pulsar batch is one
	Records  int64     `json:"records"`
	First    id.Offset `json:"first"` // of the messages
	Last     id.Offset `json:"last"`
	// More says that it stopped at MaxExamined.
	More bool `json:"more,omitempty"`
}

// Tally counts what a subscription has not acknowledged, from an offset on.
func (p *Partition) Tally(ctx context.Context, s *subscription.Subscription, from id.Offset) (t Tally, err error) {
	err = p.records(ctx, max(from, s.Floor()), func(offset, message id.Offset) bool {
		if s.Acked(offset) {
			return true
		}
		if t.Messages == 0 {
			t.First = message
		}
		if t.Messages == 0 || message != t.Last {
			if t.More = t.Messages == MaxExamined; t.More {
				return false
			}
			t.Messages, t.Last = t.Messages+1, message
		}
		t.Records++
		return true
	})
	return t, err
}

// BytesFrom estimates what a subscription at an offset would have as its backlog.
func (p *Partition) BytesFrom(offset id.Offset) int64 { return p.bytesFrom(offset) }
