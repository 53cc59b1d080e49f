package kafkaproto

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/client"
	"sluice/gateway/offsets"
	"sluice/gateway/subscription"
	"sluice/internal/budget"
	"sluice/internal/id"
)

const (
	// The epochs that open and close a share session.
	openingEpoch = 0
	closingEpoch = -1

	maxShareSessions = 10_000
	// The limits on the partitions of one session, and of all.
	maxShareSessionLogs = 20_000
	maxShareLogs        = 500_000
)

// shareMember is a member, as one client speaks for it.
type shareMember struct {
	group offsets.Group
	id    string
	by    holder
}

// name is that of the member's session, whoever asks.
func (m shareMember) name() shareMember { return shareMember{group: m.group, id: m.id} }

// shareSessions is a server's share sessions. One lasts until its member closes
// or replaces it, or until the connection that opened it ends.
type shareSessions struct {
	mu           sync.Mutex                    // guards the rest, and every session
	byMember     map[shareMember]*shareSession // by name
	places, logs budget.Shares
}

type shareSession struct {
	holder  holder
	epoch   int32    // of the next request
	logs    []id.Log // replaced, never modified
	holding map[id.Log]shareHold
	unbind  func() bool // from its connection
}

// shareHold is a share in which a member may have locks, until a time.
type shareHold struct {
	share subscription.Share
	until time.Time
}

// open starts a session that ends with conn. It takes over the locks of the one
// that it replaces. It returns the session's partitions.
func (c *shareSessions) open(conn context.Context, who shareMember, logs []id.Log) ([]id.Log, error) {
	if len(who.group.Name) > client.MaxShareName {
		return nil, refuse(kerr.InvalidGroupID, "a share group's name has at most %d bytes", client.MaxShareName)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	session, old := &shareSession{holder: who.by, epoch: 1, holding: map[id.Log]shareHold{}}, c.byMember[who.name()]
	switch {
	case old != nil && old.holder != who.by:
		return nil, refuse(kerr.GroupAuthorizationFailed, "another principal has the share session of this member id")
	case old != nil:
		session.holding, session.logs = old.holding, old.logs
	case !c.places.Fits(who.by.tenant, 1, maxShareSessions):
		return nil, refuse(kerr.ShareSessionLimitReached, "this gateway has its limit of %d share sessions, or the tenant its share of them", maxShareSessions)
	}
	if err := c.setLogs(session, logs); err != nil {
		return nil, err
	}
	if old != nil {
		old.unbind()
	} else {
		c.places.Add(who.by.tenant, 1)
	}
	if c.byMember == nil {
		c.byMember = map[shareMember]*shareSession{}
	}
	c.byMember[who.name()] = session
	session.unbind = context.AfterFunc(conn, func() { c.end(who, session) })
	return logs, nil
}

// find returns nil for a session that is another's.
func (c *shareSessions) find(who shareMember) *shareSession {
	if session := c.byMember[who.name()]; session != nil && session.holder == who.by {
		return session
	}
	return nil
}

func (c *shareSessions) setLogs(session *shareSession, logs []id.Log) error {
	more := len(logs) - len(session.logs)
	if len(logs) > maxShareSessionLogs || !c.logs.Fits(session.holder.tenant, more, maxShareLogs) {
		return refuse(kerr.ShareSessionLimitReached, "a share session may have %d partitions, and a tenant its share of a gateway's %d", maxShareSessionLogs, maxShareLogs)
	}
	c.logs.Add(session.holder.tenant, more)
	session.logs = logs
	now := time.Now()
	maps.DeleteFunc(session.holding, func(_ id.Log, h shareHold) bool { return h.until.Before(now) })
	return nil
}

// advance checks a request's epoch, and returns the session's partitions with its
// changes. For closingEpoch it changes nothing: the caller calls end when it has finished.
func (c *shareSessions) advance(who shareMember, epoch int32, added, forgotten []id.Log) ([]id.Log, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	session := c.find(who)
	switch {
	case epoch == openingEpoch:
		return nil, refuse(kerr.InvalidShareSessionEpoch, "only ShareFetch opens a share session")
	case session == nil:
		return nil, refuse(kerr.ShareSessionNotFound, "the member has no share session on this gateway")
	case epoch == closingEpoch:
		return nil, nil
	case epoch != session.epoch:
		return nil, refuse(kerr.InvalidShareSessionEpoch, "the share session is at epoch %d, not %d", session.epoch, epoch)
	}
	if len(added)+len(forgotten) > 0 {
		if err := c.setLogs(session, changedLogs(session.logs, added, forgotten)); err != nil {
			return nil, err
		}
	}
	session.epoch = session.epoch%math.MaxInt32 + 1
	return session.logs, nil
}

// changedLogs has no repeats. A partition that is both added and forgotten is forgotten.
func changedLogs(logs, added, forgotten []id.Log) []id.Log {
	skip := make(map[id.Log]bool, len(logs)+len(forgotten))
	for _, log := range forgotten {
		skip[log] = true
	}
	return slices.DeleteFunc(slices.Concat(logs, added), func(log id.Log) bool {
		seen := skip[log]
		skip[log] = true
		return seen
	})
}

// hold notes that a member has taken or renewed locks. If its session has ended
// meanwhile, they are given back.
func (c *shareSessions) hold(who shareMember, log id.Log, share subscription.Share, lockTime time.Duration) {
	c.mu.Lock()
	session := c.find(who)
	if session != nil {
		until := time.Now().Add(lockTime)
		if earlier := session.holding[log].until; earlier.After(until) {
			until = earlier
		}
		session.holding[log] = shareHold{share, until}
	}
	c.mu.Unlock()
	if session == nil {
		share.Release(who.id)
	}
}

// end closes a member's session, if that is only, or only is nil, and gives back
// what the member holds. It returns the shares that this may have changed.
func (c *shareSessions) end(who shareMember, only *shareSession) (changed []subscription.Share) {
	c.mu.Lock()
	if session := c.find(who); session != nil && (only == nil || only == session) {
		delete(c.byMember, who.name())
		c.places.Add(who.by.tenant, -1)
		c.logs.Add(who.by.tenant, -len(session.logs))
		session.unbind()
		for _, h := range session.holding {
			changed = append(changed, h.share)
		}
	}
	c.mu.Unlock()
	for _, share := range changed {
		share.Release(who.id)
	}
	return changed
}
