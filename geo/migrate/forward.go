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
		ready := w.follower != nil && w.follower.enter()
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
		case !ready || p.Topic != log.Topic:
			if w.Err = errors.New("the partition is still being copied from it; `sluice migrate status` shows how far"); late {
				w.refuse(fmt.Errorf("%w: %w", ErrNotYet, w.Err))
			}
		default:
			entered = append(entered, w)
			continue
		}
		if ready {
			w.follower.leave()
		}
	}
	return entered
}

func (f *follower) enter() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended || !f.state.CaughtUp {
		return false
	}
	f.inFlight++
	return true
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
	layout, partitions, payloads := l.layout.Load(), make([]source.Partition, len(writes)), make([][]byte, len(writes))
	for i, w := range writes {
		if w.payload == nil {
			w.payload = bytes.Clone(w.Batch.Payload) // the client may read it after the request's buffer is reused
		}
		partitions[i], payloads[i] = layout.Partition(w.Topic.Name.Name, w.Partition), w.payload
		if partitions[i].TopicID != w.follower.sourceID {
			partitions[i].Leader.Broker = -1
		}
	}
	// Ending a request ends its connection, which others share: a producer that hangs up must not.
	sending, cancel := context.WithDeadline(l.ctx, deadline.Add(time.Second))
	defer cancel()
	settled = true
	for i, answer := range l.source.Produce(sending, partitions, payloads, time.Until(deadline)) {
		writes[i].answer(answer, deadline)
		writes[i].follower.leave()
		if settled = settled && writes[i].settled; answer.Err == nil {
			l.metrics.forwarded.Add(float64(len(payloads[i])))
		} else if !answer.Refused() {
			l.doubtLayout()
		}
	}
	return settled
}

func (w *Write) answer(answer source.Produced, deadline time.Time) {
	w.Err, w.doubted = answer.Err, w.doubted || answer.Err != nil && !answer.Unstored()
	switch {
	case answer.Err == nil && answer.Base >= 0:
		w.settled = true
		appended, done := managedlog.Appended{Base: answer.Base, LogTime: max(answer.LogTime, 0)}, w.Done
		w.follower.await(waiter{answer.Base, answer.Base + id.Offset(w.Batch.Count), deadline, func(err error) { done(appended, err) }})
	case answer.Err == nil:
		w.doubted = true
		w.refuse(errors.New("it gave no offset"))
	case errors.Is(answer.Err, kerr.TopicAuthorizationFailed), errors.Is(answer.Err, kerr.ClusterAuthorizationFailed):
		w.refuse(fmt.Errorf("the source does not let the migration's login write to the topic: %w", answer.Err))
	case answer.Refused():
		w.refuse(fmt.Errorf("the source refused the write: %w", answer.Err))
	case w.doubted && !w.Batch.Producer.Idempotent: // only its producer may risk writing it twice
		w.refuse(answer.Err)
	}
}
