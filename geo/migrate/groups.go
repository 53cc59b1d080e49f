package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/gateway/offsets"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

const (
	// fullRounds is how many rounds pass between looks at the groups that seem idle on both sides.
	fullRounds = 10
)

// groupOffset is a group's position in a partition on both sides.
type groupOffset struct {
	Group string `json:"group"`
	source.Position
	Here      *source.Commit `json:"here,omitempty"`
	There     *source.Commit `json:"there,omitempty"`
	Native    bool           `json:"native,omitempty"`
	LiveHere  bool           `json:"liveHere,omitempty"`
	LiveThere bool           `json:"liveThere,omitempty"`
}

// groupMemory is what a gateway last saw of the groups that it coordinates.
type groupMemory struct {
	mu     sync.Mutex
	groups map[string]sight
	// read is when the source's commits that were last applied had been asked for.
	read map[string]time.Time
}

// sight is never modified.
type sight struct {
	here, there map[source.Position]id.Offset
	// settled says that another look is of no use until the source's commits change.
	settled, liveThere bool
}

func (m *groupMemory) get(group string) (sight, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, found := m.groups[group]
	return s, found
}

func (m *groupMemory) put(group string, s sight) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.groups == nil {
		m.groups = map[string]sight{}
	}
	m.groups[group] = s
}

func (m *groupMemory) keep(wanted func(group string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.groups, func(group string, _ sight) bool { return !wanted(group) })
	maps.DeleteFunc(m.read, func(_ string, at time.Time) bool { return time.Since(at) > roundTimeout })
}

// freshest reports whether no later reading of a group's commits at the source has been applied.
func (m *groupMemory) freshest(group string, read time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if read.Before(m.read[group]) {
		return false
	}
	if m.read == nil {
		m.read = map[string]time.Time{}
	}
	m.read[group] = read
	return true
}

func (l *link) followGroups() {
	for round, took := 0, time.Duration(0); sleep(l.ctx, min(max(l.cfg.Pace, 3*took), fullRounds*l.cfg.Pace), nil); round++ {
		if began := time.Now(); l.reached.Load() {
			ctx, cancel := context.WithTimeout(l.ctx, askTimeout)
			_, err := l.levelAll(ctx, leveling{full: round%fullRounds == 0})
			l.note("groups", err)
			cancel()
			took = time.Since(began) // so that many groups are not asked about all the time
		}
	}
}

// leveling is one pass over groups.
type leveling struct {
	full, forced, resuming bool
	began                  time.Time // before the source's commits were read
	ends                   map[source.Position]progress
}

func (l *link) coordinates(group string) bool {
	slots := l.cfg.Gateway.Slots()
	_, err := slots.Claim(slots.OfKey(l.ns, group))
	return err == nil
}

// levelAll copies, each way, the commits of the groups that are coordinated here, and returns those that it looked at.
func (l *link) levelAll(ctx context.Context, pass leveling) (all []groupOffset, err error) {
	pass.began = time.Now()
	liveThere, unlisted := l.source.Groups(ctx)
	maps.DeleteFunc(liveThere, func(group string, _ bool) bool { return !l.coordinates(group) })
	liveHere, err := l.frontend.Groups(ctx, l.ns)
	if err != nil {
		return nil, err
	}
	there, unread := l.source.Commits(ctx, slices.Collect(maps.Keys(liveThere)), false)
	for group := range liveHere {
		if _, listed := liveThere[group]; !listed && unlisted == nil {
			there[group] = nil
		}
	}
	if unlisted == nil && unread == nil {
		l.groups.keep(func(group string) bool { _, found := there[group]; return found })
	}
	l.forget("both/", func(group string) bool { return liveHere[group] && liveThere[group] })
	var due []string
	for group, commits := range there {
		if liveHere[group] && liveThere[group] {
			l.note("both/"+group, fmt.Errorf("group %s has members on both sides, and each side reads every record; stop those on one", group))
		}
		was, _ := l.groups.get(group)
		unchanged := maps.EqualFunc(commits, was.there, func(c source.Commit, offset id.Offset) bool { return c.Offset == offset })
		if pass.full || !was.settled || !unchanged || liveHere[group] || liveThere[group] != was.liveThere {
			due = append(due, group)
		} else {
			delete(there, group)
		}
	}
	if pass.ends, err = l.endsFor(ctx, there); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = each(due, func(group string) error {
		found, err := l.level(ctx, pass, group, there[group], liveThere[group])
		mu.Lock()
		defer mu.Unlock()
		all = append(all, found...)
		return err
	})
	return all, cmp.Or(unlisted, unread, err)
}

// endsFor says, for the partitions that groups have commits in at the source, how far both logs have the same records.
func (l *link) endsFor(ctx context.Context, there map[string]map[source.Position]source.Commit) (map[source.Position]progress, error) {
	ends, copying := map[source.Position]progress{}, map[string]topic{}
	for _, commits := range there {
		for at := range commits {
			switch t := l.topic(at.Topic); {
			case t.here == nil:
			case t.Phase == promoted:
				ends[at] = progress{End: offsetAt(t.Ends, at.Index)}
			case t.running():
				copying[t.name] = t
			}
		}
	}
	if len(copying) == 0 {
		return ends, nil
	}
	found, err := l.ask(ctx, survey{Action: reportProgress}, slices.Collect(maps.Values(copying)))
	for _, p := range found.Partitions {
		ends[p.Position] = p.Progress
	}
	return ends, err
}

// level copies one group's commits, each way.
func (l *link) level(ctx context.Context, pass leveling, group string, there map[source.Position]source.Commit, liveThere bool) (found []groupOffset, err error) {
	was, _ := l.groups.get(group)
	var now sight
	var fresh bool
	var send map[source.Position]source.Commit
	err = l.frontend.Revise(ctx, offsets.Group{Namespace: l.ns, Name: group}, func(liveHere bool, have []offsets.TopicCommits) (store []offsets.Commit) {
		now = sight{here: map[source.Position]id.Offset{}, there: map[source.Position]id.Offset{}, settled: !liveHere, liveThere: liveThere}
		send, found, fresh = map[source.Position]source.Commit{}, nil, l.groups.freshest(group, pass.began)
		for at, s := range standings(have, there, was) {
			if s.there != nil {
				now.there[at] = s.there.Offset
			}
			t := l.topic(at.Topic)
			if t.here == nil || at.Index < 0 || at.Index >= t.here.Partitions {
				continue
			}
			s.liveHere, s.liveThere, s.resuming, s.forced = liveHere, liveThere, pass.resuming, pass.forced
			s.shared = t.Phase.copies() || t.Phase == returned && t.Ends == nil && pass.forced
			copied, known := pass.ends[at]
			if s.end = copied.End; known && fresh {
				if c := s.toCopy(); c != nil {
					s.here, s.native = c, false
					store = append(store, offsets.Commit{
						Log: id.Log{Topic: t.Topic, Partition: at.Index}, Offset: c.Offset, Metadata: c.Metadata, LeaderEpoch: offsets.Copied, Time: time.Now(),
					})
				}
			}
			if s.there != nil && t.running() && (!known || s.there.Offset > s.end) {
				now.settled = false
				if s.thereWas != nil { // so that it still counts as having moved when the copy gets there
					now.there[at] = *s.thereWas
				}
			}
			if c := s.toSend(); c != nil && !pass.resuming {
				send[at], s.there, now.there[at] = *c, c, c.Offset
			}
			if s.here != nil {
				now.here[at] = s.here.Offset
			}
			found = append(found, groupOffset{group, at, s.here, s.there, s.native, liveHere, liveThere})
		}
		return store
	})
	if err == nil && len(send) > 0 {
		err = l.source.Commit(ctx, group, send)
	}
	if err != nil {
		return nil, fmt.Errorf("group %s: %w", group, err)
	}
	if !pass.resuming && fresh {
		l.groups.put(group, now)
	}
	return found, nil
}

func standings(have []offsets.TopicCommits, there map[source.Position]source.Commit, was sight) map[source.Position]standing {
	all := map[source.Position]standing{}
	for at, c := range there {
		all[at] = standing{there: &c}
	}
	for _, t := range have {
		for _, c := range t.Commits {
			at := source.Position{Topic: t.Topic.Name.Name, Index: c.Log.Partition}
			all[at] = standing{there: all[at].there, here: &source.Commit{Offset: c.Offset, Metadata: c.Metadata}, native: c.LeaderEpoch != offsets.Copied}
		}
	}
	for at, s := range all {
		if offset, seen := was.here[at]; seen {
			s.hereWas = &offset
		}
		if offset, seen := was.there[at]; seen {
			s.thereWas = &offset
		}
		all[at] = s
	}
	return all
}

// surveyGroups levels every group here, and reports those with commits in some topics.
func (l *link) surveyGroups(ctx context.Context, topics []topic) (found findings, err error) {
	claims := l.cfg.Gateway.Slots().Claims()
	all, err := l.levelAll(ctx, leveling{full: true, forced: true})
	if err != nil {
		return found, fmt.Errorf("%w: %w", ErrSource, err)
	}
	names := namesOf(topics)
	slices.Sort(names)
	found.Groups = slices.DeleteFunc(all, func(o groupOffset) bool { _, chosen := slices.BinarySearch(names, o.Topic); return !chosen })
	for _, claim := range claims {
		if claim.Serves() {
			found.Slots++
		}
	}
	return found, nil
}

// allGroups levels every group of the cluster, and returns their commits in some topics.
func (l *link) allGroups(ctx context.Context, pattern string, topics []topic) ([]groupOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := l.ask(ctx, survey{Action: levelGroups, Pattern: pattern}, topics)
	if err == nil && found.Slots != l.cfg.Gateway.Slots().Count() {
		err = errors.New("some groups are between coordinators")
	}
	slices.SortFunc(found.Groups, func(a, b groupOffset) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return found.Groups, err
}
