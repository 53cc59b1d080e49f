package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/auth"
	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// shareCall is one ShareFetch or ShareAcknowledge.
type shareCall struct {
	*session
	sessions *shareSessions
	who      shareMember
	settings group.Settings
	rules    subscription.ShareRules
	renews   bool // the request says that it does

	parts []*sharePart // those that the request names, and then the session's others
	byLog map[id.Log]*sharePart
}

// sharePart is one partition of a call.
type sharePart struct {
	partition
	id    id.Log
	share subscription.Share // if err was nil after open
	named bool               // by the request, so the reply must have it

	acks   []shareAck
	ackErr error

	acquired []subscription.Acquired
	batches  []record.Batch // that hold them
	leader   leadership     // a hint, or -1
}

func (s *session) newShareCall(groupName, member *string, renews bool) (*shareCall, error) {
	if groupName == nil {
		return nil, refuse(kerr.InvalidRequest, "the request names no group")
	}
	if err := s.authorize(auth.Read, s.groupResource(*groupName)); err != nil {
		return nil, err
	}
	if member == nil || *member == "" || len(*member) > group.MaxShareMemberID {
		return nil, refuse(kerr.InvalidRequest, "a member id must have from 1 to %d bytes", group.MaxShareMemberID)
	}
	c := &shareCall{
		session: s, sessions: &s.server.shareSessions, who: shareMember{s.groupNamed(*groupName), *member, s.holder()},
		renews: renews, byLog: map[id.Log]*sharePart{},
	}
	c.settings = group.SettingsOf(s.server.gateway.Catalog(), c.who.group)
	c.rules = subscription.ShareRules{
		LockTime: c.settings.ShareLockDuration, DeliveryLimit: uint32(c.settings.ShareDeliveryLimit),
		MaxInFlight: int64(c.settings.ShareMaxLocks), Committed: c.settings.ShareReadCommitted,
	}
	return c, nil
}

func (c *shareCall) part(log id.Log) *sharePart {
	p := c.byLog[log]
	if p == nil {
		p = &sharePart{id: log, leader: leadership{leader: -1, epoch: -1}}
		c.parts, c.byLog[log] = append(c.parts, p), p
	}
	return p
}

// checkNamed is called before a partition is added for a request, whose bytes are few beside a part's.
func (c *shareCall) checkNamed() error {
	if len(c.parts) >= 2*maxShareSessionLogs { // all of a session's, and as many that it forgets
		return refuse(kerr.InvalidRequest, "a share session may have %d partitions", maxShareSessionLogs)
	}
	return nil
}

// open finds the group's share of every partition.
func (c *shareCall) open(ctx context.Context) {
	topics := c.topics(auth.Read)
	for _, p := range c.parts {
		t, err := topics.byID(ctx, p.id.Topic)
		p.partition = topics.open(ctx, t, err, p.id.Partition)
	}
	parallel(c.parts, parallelReads, func(p *sharePart) {
		if !p.await(ctx, noEpoch) {
			return
		}
		loaded, err := c.server.gateway.Partition(ctx, p.topic, p.id.Partition)
		if err == nil {
			p.share, err = loaded.Subscriptions().Share(c.who.group.Name)
		}
		if errors.Is(err, subscription.ErrNotFound) {
			if err = loaded.Confirm(ctx); err == nil {
				p.err = refuse(kerr.UnknownServerError, "share group %q has not been assigned this partition; join it first", c.who.group.Name)
			}
		}
		p.fail(err)
	})
}

// redirect gives the partitions their hints, and returns the gateways that those name.
func (c *shareCall) redirect() []broker {
	r := c.redirector()
	for _, p := range c.parts {
		for _, err := range []error{p.err, p.ackErr} {
			if l, ok := r.hint(p.topic, p.id.Partition, errorCode(err)); ok {
				p.leader = l
			}
		}
	}
	return r.named
}

// close ends the session. What it gives back is counted durably if time allows.
func (c *shareCall) close(ctx context.Context) {
	parallel(c.sessions.end(c.who, nil), parallelConfirms, func(share subscription.Share) {
		_ = share.Save(ctx) // the records are delivered again either way
	})
}

// byTopic groups partitions, in the order in which their topics first come.
func byTopic(parts []*sharePart) (topics [][]*sharePart) {
	place := map[id.Topic]int{}
	for _, p := range parts {
		i, ok := place[p.id.Topic]
		if !ok {
			i = len(topics)
			place[p.id.Topic], topics = i, append(topics, nil)
		}
		topics[i] = append(topics[i], p)
	}
	return topics
}
