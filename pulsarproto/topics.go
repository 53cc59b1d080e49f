package pulsarproto

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/bits"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

const (
	// maxWatchers bounds the watchers of one connection.
	maxWatchers = 1024
	// maxPatternBytes bounds a pattern that the server will compile.
	maxPatternBytes = 4 << 10
	// maxPatternSteps bounds it once its counted repetitions are written out.
	maxPatternSteps = 8 << 10
	// watchPause gathers a burst of changes into one update.
	watchPause = 100 * time.Millisecond
)

// listing selects some of a namespace's topics.
type listing struct {
	namespace metadata.Namespace
	mode      int32
	pattern   *regexp.Regexp // nil for all
}

// newListing catches the catalog up, so that a topic just made is listed. As in
// Pulsar, a namespace that does not exist is empty, for whoever may know that.
func (s *session) newListing(ctx context.Context, namespace string, mode int32) (listing, error) {
	tenant, name, _ := strings.Cut(namespace, "/")
	l := listing{namespace: metadata.Namespace{Tenant: tenant, Name: name}, mode: mode}
	if mode < wire.PersistentTopics || mode > wire.AllTopics {
		return l, refuse(wire.NotAllowedError, "%d is not a mode of listing topics", mode)
	}
	if err := s.server.gateway.Catalog().Sync(ctx); err != nil {
		return l, err
	}
	if !s.mayList(l.namespace) {
		s.server.catchUp(ctx)
	}
	return l, s.checkListing(l.namespace)
}

// compilePattern makes a pattern that is to match all of "tenant/namespace/topic".
func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPatternBytes)
	}
	if domain, rest, ok := strings.Cut(pattern, "://"); ok {
		if pattern = rest; strings.HasPrefix(domain, `\Q`) {
			pattern = `\Q` + rest // as from Java's Pattern.quote
		}
	}
	pattern = "^(?:" + pattern + ")$"
	if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil && stepsOf(parsed) > maxPatternSteps {
		return nil, fmt.Errorf("its repetitions come to more than %d steps", maxPatternSteps)
	}
	return regexp.Compile(pattern)
}

// stepsOf is about the length of a pattern's program.
func stepsOf(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += stepsOf(sub)
	}
	if re.Op == syntax.OpRepeat {
		steps *= max(re.Min, re.Max, 1)
	}
	return steps
}

// isSystemTopic knows the names that Pulsar keeps for itself.
func isSystemTopic(name string) bool {
	return name == "__change_events" || strings.HasPrefix(name, "__transaction_") || strings.HasSuffix(name, "__transaction_pending_ack")
}

// names lists each partition of the selected topics that the client may describe, sorted.
func (s *session) names(l listing) (names []string, _ error) {
	for _, t := range s.server.gateway.Catalog().List(l.namespace) {
		switch {
		case isSystemTopic(t.Name.Name):
		case l.mode != wire.AllTopics && t.Name.Volatile != (l.mode == wire.NonPersistentTopics):
		case !s.may(use{op: auth.Describe}, t.Name):
		case l.pattern != nil && !l.pattern.MatchString(l.namespace.Tenant+"/"+l.namespace.Name+"/"+t.Name.Name):
		default:
			for i := range t.Partitions {
				names = append(names, t.Address(i).String())
			}
		}
	}
	slices.Sort(names)
	return names, s.authenticated() // or the list is short because the token has just expired
}

// hashOf is the hash that Java's client computes of a sorted list: its CRC32C,
// printed low byte first.
func hashOf(names []string) string {
	sum := crc32.Checksum([]byte(strings.Join(names, ",")), crc32.MakeTable(crc32.Castagnoli))
	return fmt.Sprintf("%08x", bits.ReverseBytes32(sum))
}

// getTopics serves GetTopics. A pattern that Go cannot compile is left to the client.
func (s *session) getTopics(cmd *wire.GetTopics) {
	s.spawn(lane{}, func(ctx context.Context) error {
		l, err := s.newListing(ctx, cmd.Namespace, cmd.Mode)
		if err != nil {
			return err
		}
		if pattern, err := compilePattern(cmd.TopicsPattern); err == nil && cmd.TopicsPattern != "" {
			l.pattern = pattern
		}
		names, err := s.names(l)
		if err != nil {
			return err
		}
		resp := &wire.GetTopicsResponse{RequestID: cmd.RequestID, Filtered: l.pattern != nil, TopicsHash: hashOf(names)}
		if resp.Changed = resp.TopicsHash != cmd.TopicsHash; resp.Changed {
			resp.Topics = names
		}
		s.out.put(resp)
		return nil
	}, s.failing(cmd.Type(), cmd.RequestID))
}

// watchTopics serves WatchTopics. A watcher takes the place of any with its id.
func (s *session) watchTopics(cmd *wire.WatchTopics) {
	s.spawn(lane{wire.TypeWatchTopics, cmd.WatcherID}, func(ctx context.Context) error {
		mode := int32(wire.PersistentTopics)
		if strings.Contains(cmd.TopicsPattern, "non-persistent://") {
			mode = wire.NonPersistentTopics
		}
		l, err := s.newListing(ctx, cmd.Namespace, mode)
		if err != nil {
			return err
		}
		if l.pattern, err = compilePattern(cmd.TopicsPattern); err != nil {
			return refuse(wire.NotAllowedError, "cannot watch by this pattern: %v", err)
		}
		s.stopWatcher(cmd.WatcherID)
		watching, cancel := context.WithCancel(s.tasks.ctx)
		ended := make(chan struct{})
		if err := enrol(s, s.watchers, cmd.WatcherID, func() { cancel(); <-ended }, maxWatchers); err != nil {
			cancel()
			return err
		}
		s.tasks.running.Go(func() {
			defer close(ended)
			s.watch(watching, cmd, l)
		})
		return nil
	}, s.failing(cmd.Type(), cmd.RequestID))
}

// watch answers the request, and then reports changes until ctx ends. If the client
// loses its right to the namespace, it ends with the news that every topic is gone.
func (s *session) watch(ctx context.Context, cmd *wire.WatchTopics, l listing) {
	topics, changed := s.server.gateway.Catalog(), make(chan struct{}, 1)
	defer topics.Subscribe(func(before, after *catalog.Topic) {
		if after == nil {
			after, before = before, nil
		}
		if after.Name.Namespace == l.namespace && (before == nil || before.Partitions != after.Partitions) {
			signal(changed)
		}
	})()
	reviewed := s.server.roster.nextReview()
	known, err := s.names(l)
	if err != nil {
		s.fail(cmd.Type(), cmd.RequestID, err)
		return
	}
	resp := &wire.WatchTopicsSuccess{RequestID: cmd.RequestID, WatcherID: cmd.WatcherID, TopicsHash: hashOf(known)}
	if resp.TopicsHash != cmd.TopicsHash {
		resp.Topic = known
	}
	s.out.put(resp)
	for {
		select {
		case <-changed:
		case <-reviewed:
			reviewed = s.server.roster.nextReview()
		case <-ctx.Done():
			return
		}
		began, refusal := time.Now(), s.checkListing(l.namespace)
		now, err := s.names(l)
		if err != nil {
			return
		}
		if !slices.Equal(now, known) {
			s.out.put(&wire.WatchTopicsUpdate{
				WatcherID: cmd.WatcherID, NewTopics: without(now, known), DeletedTopics: without(known, now), TopicsHash: hashOf(now),
			})
		}
		if known = now; refusal != nil || pause(ctx, restAfter(began, watchPause)) != nil {
			return
		}
	}
}

func without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

// closeWatcher serves WatchTopicsClose.
func (s *session) closeWatcher(cmd *wire.WatchTopicsClose) {
	s.spawn(lane{wire.TypeWatchTopics, cmd.WatcherID}, func(context.Context) error {
		s.stopWatcher(cmd.WatcherID)
		s.out.put(&wire.Success{RequestID: cmd.RequestID})
		return nil
	}, s.failing(cmd.Type(), cmd.RequestID))
}

func (s *session) stopWatcher(id uint64) {
	s.mu.Lock()
	stop := s.watchers[id]
	delete(s.watchers, id)
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}
