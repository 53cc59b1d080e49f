package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

// catchUpTime is how long a write waits for the copy to reach the source's end, as it does after a move.
const catchUpTime = 3 * time.Second

// The refusals of a Write, besides the source's own.
var (
	// ErrPromoted says that the batch was not sent, and belongs in the log here.
	ErrPromoted = errors.New("the topic has been promoted")
	// ErrNotYet says that the batch is not stored, and may be sent again.
	ErrNotYet = errors.New("the write cannot be forwarded to the source yet")
)

// Write is a producer's batch for a topic that follows a source.
type Write struct {
	Topic     *catalog.Topic
	Partition int32
	Batch     record.Batch
	// Done is as for a log's Append, and is called only if Err is nil.
	Done func(managedlog.Appended, error)
	// Err is set by Forward. Unless it is an ErrOutcomeUnknown, the batch is not stored.
	Err error

	follower *follower
	to       source.Partition
	after    id.Offset // the copy's end before the write was sent
	payload  []byte
	doubted  bool // an earlier try may have landed
	settled  bool
}

func (w *Write) refuse(err error) {
	if w.Err, w.settled = err, true; w.doubted {
		w.Err = fmt.Errorf("%w: the source did not confirm the write: %s", managedlog.ErrOutcomeUnknown, err.Error())
	}
}

// Forward sends one request's batches, all of a namespace, to its source, and returns once that has
// answered or ctx's deadline has passed. It waits while promotion holds writes. As at a
// Kafka broker, a connection's batches stay in order because its next request waits for this.
func (s *Service) Forward(ctx context.Context, writes []*Write) {
	began, pause := time.Now(), retryPause/2
	for {
		changed := s.changed.next()
		open := slices.DeleteFunc(slices.Clone(writes), func(w *Write) bool { return w.settled })
		if len(open) == 0 {
			return
		}
		if ctx.Err() != nil {
			for _, w := range open {
				w.refuse(fmt.Errorf("%w: %v", ErrNotYet, w.Err)) //nolint:errorlint // the cause's code is not the answer
			}
			return
		}
		l := s.link(open[0].Topic.Name.Namespace)
		if entered := s.enter(l, open, time.Since(began) > catchUpTime); len(entered) == 0 || !l.send(ctx, entered) {
			if slices.ContainsFunc(open, func(w *Write) bool { return !w.settled }) {
				sleep(ctx, pause, changed)
				pause = min(2*pause, 4*retryPause)
			}
		}
	}
}

// enter counts in flight the first write of each partition that can go now. It settles those
// that never can, and leaves in each other's Err what it waits for.
func (s *Service) enter(l *link, writes []*Write, late bool) (entered []*Write) {
	taken := map[id.Log]bool{}
	for _, w := range writes {
		log := id.Log{Topic: w.Topic.ID, Partition: w.Partition}
		if taken[log] {
			w.Err = errors.New("an earlier batch of the request is under way")
			continue
		}
		taken[log], w.follower = true, nil
		if l != nil {
			w.follower = l.follower(log)
		}
		// It is counted before the phase is read, so that a hold either sees it or is seen.
		unready := errReplaying
		if w.follower != nil {
			unready = w.follower.enter(w)
		}
		item, _ := s.passages.Get(keyOf(w.Topic.Name.Namespace, w.Topic.Name.Name))
		p, here := item.Value, s.catalog().ByID(log.Topic)
		switch {
		case here == nil:
			w.refuse(fmt.Errorf("%w: %s", catalog.ErrNotFound, w.Topic.Name))
		case here.Mode == metadata.WriteLocal && (!w.doubted || w.Batch.Producer.Idempotent):
			w.Err, w.settled = ErrPromoted, true
		case here.Mode != metadata.WriteForward:
			w.refuse(managedlog.ModeError(here.Mode))
		case p.Problem != "":
			w.refuse(fmt.Errorf("%w: the topic's migration has stopped: %s", managedlog.ErrWriteMode, p.Problem))
		case p.Phase != following && p.Phase != "":
			w.Err = errors.New("the topic is being promoted, or rolled back")
		case errors.Is(unready, errNoLeader):
			w.Err = unready
		case unready != nil || p.Topic != log.Topic:
			if w.Err = errReplaying; late {
				w.refuse(fmt.Errorf("%w: %w", ErrNotYet, w.Err))
			}
		default:
			entered = append(entered, w)
			continue
		}
		if unready == nil {
			w.follower.leave()
		}
	}
	return entered
}

var (
	errReplaying = errors.New("the partition is still being copied from it; `sluice migrate status` shows how far")
	errNoLeader  = errors.New("the partition has no leader there that is known to have what was copied")
)

// enter counts a write in flight, and says where it goes. A leader that had lost records
// would give it an offset at which the copy has another.
func (f *follower) enter(w *Write) error {
	w.to = f.link.layout.Load().Partition(f.topic, f.log.Partition)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ended || !f.state.CaughtUp:
		return errReplaying
	case f.checked == nil || *f.checked != w.to.Leader || w.to.TopicID != f.sourceID:
		return errNoLeader
	}
	w.after = max(f.state.End, f.accepted)
	f.inFlight++
	return nil
}

func (f *follower) leave() {
	f.mu.Lock()
	f.inFlight--
	f.mu.Unlock()
	f.moved.raise()
}

// send makes one try, and reports whether that settled all.
func (l *link) send(ctx context.Context, writes []*Write) (settled bool) {
	deadline, found := ctx.Deadline()
	if !found {
		deadline = time.Now().Add(fetchTimeout)
	}
	partitions, payloads := make([]source.Partition, len(writes)), make([][]byte, len(writes))
	for i, w := range writes {
		if w.payload == nil {
			w.payload = bytes.Clone(w.Batch.Payload) // the client may read it after the request's buffer is reused
		}
		partitions[i], payloads[i] = w.to, w.payload
	}
	// Ending a request ends its connection, which others share: a producer that hangs up must not.
	sending, cancel := context.WithDeadline(l.ctx, deadline.Add(time.Second))
	defer cancel()
	settled = true
	for i, answer := range l.source.Produce(sending, partitions, payloads, time.Until(deadline)) {
		writes[i].answer(sending, answer, deadline)
		writes[i].follower.leave()
		if settled = settled && writes[i].settled; answer.Err == nil {
			l.metrics.forwarded.Add(float64(len(payloads[i])))
		} else if !answer.Refused() {
			l.doubtLayout()
		}
	}
	return settled
}

func (w *Write) answer(ctx context.Context, answer source.Produced, deadline time.Time) {
	w.Err, w.doubted = answer.Err, w.doubted || answer.Err != nil && !answer.Unstored()
	switch {
	case answer.Err == nil && (answer.Base >= w.after || w.isCopiedAt(ctx, answer.Base)):
		w.settled = true
		appended, done := managedlog.Appended{Base: answer.Base, LogTime: max(answer.LogTime, 0)}, w.Done
		w.follower.await(waiter{answer.Base, answer.Base + id.Offset(w.Batch.Count), deadline, func(err error) { done(appended, err) }})
	case answer.Err == nil:
		w.doubted = true
		w.refuse(fmt.Errorf("it gave offset %d, where the copy does not have the batch", answer.Base))
	case errors.Is(answer.Err, kerr.TopicAuthorizationFailed), errors.Is(answer.Err, kerr.ClusterAuthorizationFailed):
		w.refuse(fmt.Errorf("the source does not let the migration's login write to the topic: %w", answer.Err))
	case answer.Refused():
		w.refuse(fmt.Errorf("the source refused the write: %w", answer.Err))
	case w.doubted && !w.Batch.Producer.Idempotent: // only its producer may risk writing it twice
		w.refuse(answer.Err)
	}
}

// isCopiedAt reports whether the source is right to take a write for a retry of the batch at an
// offset. It is not if it has lost records, or if another of its producers has the same id.
func (w *Write) isCopiedAt(ctx context.Context, base id.Offset) bool {
	f := w.follower
	if base < 0 || !w.Batch.Producer.Idempotent || f.until(ctx, func() bool { return f.state.End > base }) != nil {
		return false
	}
	stored, err := f.out.Read(ctx, base, 1)
	defer stored.Release()
	switch {
	case err != nil:
		return errors.Is(err, managedlog.ErrOutOfRange) // deleted since
	case len(stored.List) == 0 || stored.List[0].Base > base:
		return w.Topic.Policy.Compacted()
	}
	b := &stored.List[0]
	_, retimed := b.LogTime()
	return b.Base == base && b.Count == w.Batch.Count && b.Producer == w.Batch.Producer &&
		(b.MaxTimestamp == w.Batch.MaxTimestamp || retimed || record.Held(*b) < b.Count)
}
