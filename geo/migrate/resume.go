package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/offsets"
)

// resumeRounds, of the pace, bound one wait of a group that starts here for its last commit at the source.
const resumeRounds = 3

// errBrief is a wait that is given up, such as for a commit that is ahead of all that the source has.
var errBrief = errors.New("the commit may be about to change")

// Resume brings a group's commits up to date before they are read, so that a group that has just
// stopped at the source goes on from its very last. An error says that its members are to ask
// again. If the source is down altogether, they go on from the last that were copied.
func (s *Service) Resume(ctx context.Context, group offsets.Group) error {
	l := s.link(group.Namespace)
	for began := time.Now(); l != nil && l.reached.Load() && l.coordinates(group.Name); {
		switch err := l.resumeOnce(ctx, group); {
		case err == nil:
			return nil
		case time.Since(began) < resumeRounds*l.cfg.Pace && sleep(ctx, retryPause, nil):
		case errors.Is(err, errBrief):
			return nil
		default:
			return err
		}
	}
	return nil
}

// resumeOnce returns what the group's members must wait for.
func (l *link) resumeOnce(ctx context.Context, group offsets.Group) (waiting error) {
	asking, cancel := context.WithTimeout(ctx, askTimeout/3)
	defer cancel()
	pass := leveling{resuming: true, began: time.Now()}
	there, err := l.source.Commits(asking, []string{group.Name}, true)
	switch {
	case errors.Is(err, kerr.UnstableOffsetCommit):
		if live, _ := l.arriving(ctx, group); live {
			return err
		}
		return errBrief
	case err != nil && !errors.Is(err, kerr.GroupAuthorizationFailed):
		if live, copiedOnly := l.arriving(ctx, group); live && copiedOnly {
			return err
		}
		return nil
	case len(there[group.Name]) == 0:
		return nil
	}
	pass.ends, _ = l.endsFor(asking, there) // a partition that nobody reports keeps its commit
	was, _ := l.groups.get(group.Name)
	found, err := l.level(ctx, pass, group.Name, there[group.Name], was.liveThere)
	if err != nil {
		return err
	}
	for _, o := range found {
		switch at := pass.ends[o.Position]; {
		case !o.LiveHere || o.Native || o.There == nil || o.There.Offset <= at.End || !l.topic(o.Topic).running():
		case !at.CaughtUp || at.lag() > 0:
			return fmt.Errorf("the copy of partition %d of %s has yet to reach the group's offset, %d", o.Index, o.Topic, o.There.Offset)
		default:
			waiting = errBrief
		}
	}
	return waiting
}

// arriving says whether a group has members here, and whether it has commits in topics that follow, all made at the source.
func (l *link) arriving(ctx context.Context, group offsets.Group) (live, copiedOnly bool) {
	var copied, native bool
	_ = l.frontend.Revise(ctx, group, func(members bool, have []offsets.TopicCommits) []offsets.Commit { // if it fails, so does reading the commits
		live = members
		for _, t := range have {
			if !l.topic(t.Topic.Name.Name).running() {
				continue
			}
			for _, c := range t.Commits {
				copied, native = copied || c.LeaderEpoch == offsets.Copied, native || c.LeaderEpoch != offsets.Copied
			}
		}
		return nil
	})
	return live, copied && !native
}
