package kafkaproto

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/slot"
)

// moveTimeout is all that slots on the move may delay a request, at each of its two ends.
const moveTimeout = time.Second

// mover waits, for one request, until it is known where slots have gone. A client
// that is merely refused backs off, and one that is told where to go does not.
type mover struct {
	slots    *slot.Map
	deadline time.Time // zero until it first waits
}

func (m *mover) await(ctx context.Context, t *catalog.Topic, index int32) {
	first := m.deadline.IsZero()
	if first {
		m.deadline = time.Now().Add(moveTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()
	if first {
		_ = m.slots.Sync(ctx) // the client may have had the news first. Without etcd, ours must do
	}
	m.slots.AwaitMove(ctx, m.slots.OfPartition(t.Name, index))
}

// log is the gateway's Log, but waits for a slot that is on its way here.
func (f *finder) log(ctx context.Context, t *catalog.Topic, index int32) (*managedlog.Log, error) {
	log, err := f.session.server.gateway.Log(t, index)
	if errors.Is(err, slot.ErrNotOwner) {
		f.mover.await(ctx, t, index)
		return f.session.server.gateway.Log(t, index)
	}
	return log, err
}

// redirector finds the leader hints (KIP-951) of one reply.
type redirector struct {
	session *session
	mover   mover
	brokers []broker // nil until a hint is wanted
	named   []broker // those that hints name
}

func (s *session) redirector() redirector {
	return redirector{session: s, mover: mover{slots: s.server.gateway.Slots()}}
}

// hint returns the other gateway that leads a partition for which the reply has code.
func (r *redirector) hint(t *catalog.Topic, index int32, code int16) (leader leadership, ok bool) {
	if code != kerr.NotLeaderForPartition.Code || t == nil {
		return leadership{}, false
	}
	r.mover.await(r.session.ctx, t, index)
	if r.brokers == nil {
		r.brokers = r.session.brokers()
	}
	leader = r.session.leadershipOf(t, index, r.brokers)
	if leader.errorCode != 0 || leader.leader == r.session.idOf(r.mover.slots.Self().Node) {
		return leadership{}, false
	}
	for _, b := range r.brokers {
		if b.node == leader.leader && !slices.Contains(r.named, b) {
			r.named = append(r.named, b)
		}
	}
	return leader, true
}

// redirectProduce adds hints to a finished reply, which carries them from version 10.
// Older clients gain from the wait: they ask for Metadata next.
func (s *session) redirectProduce(call *produceCall) {
	r, parts := s.redirector(), call.parts
	hinted := call.resp.Version >= 10 // kmsg would write the tags in version 9 too
	for _, t := range call.resp.Topics {
		for i := range t.Partitions {
			out := &t.Partitions[i]
			if l, ok := r.hint(parts[i].topic, out.Partition, out.ErrorCode); ok && hinted {
				out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = l.leader, l.epoch
			}
		}
		parts = parts[len(t.Partitions):]
	}
	if !hinted {
		return
	}
	for _, b := range r.named {
		call.resp.Brokers = append(call.resp.Brokers, kmsg.ProduceResponseBroker{NodeID: b.node, Host: b.host, Port: b.port})
	}
}

// redirectFetch does the same for Fetch, from version 16.
func (s *session) redirectFetch(f *fetchResponse) {
	r := s.redirector()
	for i := range f.parts {
		p := &f.parts[i]
		if l, ok := r.hint(p.topic, p.index, errorCode(p.err)); ok && f.Version >= 16 {
			p.leader = &l
		}
	}
	if f.Version >= 16 {
		f.leaders = r.named
	}
}
