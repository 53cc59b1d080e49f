package kafkaproto

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/offsets"
)

const (
	// lonerPause is the gap between two commits that makes the second an operator's act.
	lonerPause = time.Minute
	maxLoners  = 20_000
)

// loners tells an operator who resets offsets from a consumer that assigns itself
// partitions. Both commit as no member, but the consumer goes on doing so.
type loners struct {
	mu   sync.Mutex
	last map[loner]time.Time
}

// loner is a connection, and the start of the name of a group that it commits to.
type loner struct {
	client netip.AddrPort
	group  string
}

// begins notes a commit, and reports whether it is the first of a run.
func (l *loners) begins(who loner, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, known := l.last[who]
	if !known && (l.last == nil || len(l.last) >= maxLoners) {
		l.last = map[loner]time.Time{}
	}
	l.last[who] = now
	return now.Sub(last) >= lonerPause
}

// auditCommits records commits that were made as no member.
func (s *session) auditCommits(group string, commits []offsets.Commit, err error) {
	if err != nil || !s.server.groups.loners.begins(loner{s.origin.Remote, fmt.Sprintf("%.256s", group)}, time.Now()) {
		return
	}
	var moved []string
	for _, c := range commits {
		if t := s.server.gateway.Catalog().ByID(c.Log.Topic); t != nil {
			moved = append(moved, fmt.Sprintf("%s:%d=%d", t.Name.Name, c.Log.Partition, c.Offset))
		}
	}
	s.audit(kmsg.OffsetCommit, nil, "group", group, "offsets", strings.Join(moved, ","))
}
