package kafkaproto

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/budget"
)

const (
	maxFetchSessions     = 10_000
	maxFetchSessionBytes = 128 << 20 // about half a million partitions
	// A session that has gone unused for sessionYields gives way to a new one if
	// there is no room, and after sessionExpires to nothing.
	sessionYields  = 10 * time.Second
	sessionExpires = 5 * time.Minute
	// maxSpared bounds the search for a session that may be evicted.
	maxSpared = 64
)

// fetchCache holds a gateway's fetch sessions. A client whose session is gone opens
// another, and one that gets none names all its partitions each time. A tenant
// gets a fair share, and evicts only its own sessions or those of one that has more.
type fetchCache struct {
	maxSessions, maxBytes int

	mu            sync.Mutex // guards the rest, and each cachedSession but for its fetchSession
	sessions      map[int32]*cachedSession
	idle          list.List // of *cachedSession, the longest unused first
	places, bytes budget.Shares
}

type cachedSession struct {
	*fetchSession
	charged int
	place   *list.Element // in idle; nil while a request has it
	used    time.Time
}

func newFetchCache() *fetchCache {
	return &fetchCache{maxSessions: maxFetchSessions, maxBytes: maxFetchSessionBytes, sessions: map[int32]*cachedSession{}}
}

// take returns a request's session, brought up to date, or nil if it is to be
// answered without one. The caller must give it back.
func (c *fetchCache) take(by holder, req *kmsg.FetchRequest) (*cachedSession, error) {
	if req.Version < 7 || req.SessionID == 0 && req.SessionEpoch == closingEpoch {
		return nil, nil
	}
	s, err := c.find(by, req)
	if s == nil {
		return nil, err
	}
	s.update(req)
	opening := req.SessionEpoch == openingEpoch
	if (opening || len(s.order) > 0) && c.admit(s) {
		return s, nil
	}
	c.discard(s)
	if !opening && len(s.order) > 0 {
		return nil, kerr.FetchSessionIDNotFound // it has outgrown the cache
	}
	return nil, nil
}

func (c *fetchCache) find(by holder, req *kmsg.FetchRequest) (*cachedSession, error) {
	var gone []*cachedSession
	defer closeSessions(&gone)
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[req.SessionID]
	if s != nil && s.holder != by {
		s = nil
	}
	switch full := req.SessionEpoch == openingEpoch || req.SessionEpoch == closingEpoch; {
	case full:
		if s != nil && c.removeLocked(s) {
			gone = append(gone, s)
		}
		if req.SessionEpoch == closingEpoch {
			return nil, nil
		}
		return &cachedSession{fetchSession: newFetchSession(by, req)}, nil
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.place == nil || s.epoch != req.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != (req.Version >= 13):
		return nil, kerr.FetchSessionTopicIDError
	}
	c.idle.Remove(s.place)
	s.place = nil
	return s, nil
}

// admit makes room for a session at its present size, and gives a new one its id.
func (c *fetchCache) admit(s *cachedSession) bool {
	var gone []*cachedSession
	defer closeSessions(&gone)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.id != 0 && c.sessions[s.id] != s {
		return false
	}
	tenant := s.holder.tenant
	fits := func() bool {
		return c.bytes.Fits(tenant, s.bytes-s.charged, c.maxBytes) && (s.id != 0 || c.places.Fits(tenant, 1, c.maxSessions))
	}
	for next, spared := c.idle.Front(), 0; next != nil && spared < maxSpared; {
		oldest := next.Value.(*cachedSession)
		unused, other := time.Since(oldest.used), oldest.holder.tenant
		if next = next.Next(); unused < sessionYields || unused < sessionExpires && fits() {
			break
		}
		if unused < sessionExpires && other != tenant && c.bytes.Held(other) <= c.bytes.Held(tenant)+s.bytes-s.charged {
			spared++
			continue
		}
		c.removeLocked(oldest)
		gone = append(gone, oldest)
	}
	if !fits() {
		return false
	}
	for s.id == 0 {
		if n := 1 + rand.Int32N(math.MaxInt32); c.sessions[n] == nil {
			s.id, c.sessions[n] = n, s
			c.places.Add(tenant, 1)
		}
	}
	c.bytes.Add(tenant, s.bytes-s.charged)
	s.charged = s.bytes
	return true
}

func (c *fetchCache) giveBack(s *cachedSession) {
	c.mu.Lock()
	kept := c.sessions[s.id] == s
	if kept {
		s.used, s.place = time.Now(), c.idle.PushBack(s)
	}
	c.mu.Unlock()
	if !kept {
		s.close()
	}
}

// discard ends a session that the caller has taken.
func (c *fetchCache) discard(s *cachedSession) {
	c.mu.Lock()
	if c.sessions[s.id] == s {
		c.removeLocked(s)
	}
	c.mu.Unlock()
	s.close()
}

// removeLocked reports whether the session was idle, and so is the caller's to close.
func (c *fetchCache) removeLocked(s *cachedSession) bool {
	delete(c.sessions, s.id)
	c.places.Add(s.holder.tenant, -1)
	c.bytes.Add(s.holder.tenant, -s.charged)
	if s.place != nil {
		c.idle.Remove(s.place)
	}
	return s.place != nil
}

func (c *fetchCache) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions)
}

func closeSessions(sessions *[]*cachedSession) {
	for _, s := range *sessions {
		s.close()
	}
}
