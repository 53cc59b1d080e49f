package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

const (
	maxRunBytes = 64
	// reportTime is about how long Verify waits before it says how far it has come.
	reportTime = time.Second
)

// Report is what a run of Verify has found so far.
type Report struct {
	// Until Done, the call is to be made again with the same run, and Waiting says what for.
	Done        bool              `json:"done"`
	Waiting     string            `json:"waiting,omitempty"`
	Partitions  []PartitionReport `json:"partitions"`
	Groups      int               `json:"groups"`
	ACLs        int               `json:"acls"`
	Quotas      int               `json:"quotas"`
	Users       int               `json:"users"`
	Schemas     int               `json:"schemas"`
	Differences []string          `json:"differences"`
	Notes       []string          `json:"notes"`
}

// PartitionReport is the part of a Report that is about one partition's records.
type PartitionReport struct {
	source.Position
	Comparison
}

func (r *Report) differ(format string, args ...any) {
	if len(r.Differences) < maxNotes {
		r.Differences = append(r.Differences, fmt.Sprintf(format, args...))
	}
}

func (r *Report) note(format string, args ...any) {
	if len(r.Notes) < maxNotes {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}

// Verify compares both sides, as the source was at the first call with a run. The caller makes that name up.
func (s *Service) Verify(ctx context.Context, ns metadata.Namespace, pattern, run string) (Report, error) {
	if run == "" || len(run) > maxRunBytes {
		return Report{}, fmt.Errorf("%w: the name of a run has 1 to %d bytes", ErrInvalid, maxRunBytes)
	}
	l, _, err := s.choose(ctx, ns, pattern)
	if err != nil {
		return Report{}, err
	}
	layout, err := l.askLayout(ctx)
	if err != nil {
		return Report{}, fmt.Errorf("%w: %w", ErrSource, err)
	}
	unfollowed := l.followTopics(ctx, layout)
	if _, _, err := s.chooseSome(ctx, ns, pattern); err != nil {
		return Report{}, err
	}
	chosen, _ := newSelector(pattern) // it was just parsed
	for began := time.Now(); ; {
		r := Report{Partitions: []PartitionReport{}, Differences: []string{}, Notes: []string{}}
		if unfollowed != nil {
			r.differ("%v", unfollowed)
		}
		topics := alike(l.topics(chosen), layout, &r)
		err := l.verifyRecords(ctx, survey{Action: compareRecords, Pattern: pattern, Run: run}, topics, &r)
		if err == nil {
			err = l.verifyRest(ctx, pattern, topics, &r)
		}
		if err == nil {
			err = l.verifyAccess(ctx, run, &r)
		}
		if r.Done = err == nil; !r.Done {
			r.Waiting = err.Error()
		}
		if r.Done || time.Since(began) > reportTime || !sleep(ctx, retryPause, nil) {
			return r, nil
		}
	}
}

// alike leaves out, and reports, the topics whose logs are not meant to be alike, or cannot be.
func alike(topics []topic, layout *source.Layout, r *Report) []topic {
	return slices.DeleteFunc(topics, func(t topic) bool {
		switch there, found := layout.Topics[t.name]; {
		case t.Problem != "":
			r.differ("topic %s: its copy has stopped: %s", t.name, t.Problem)
		case t.Phase == returning || t.Phase == returned:
			r.note("topic %s has been rolled back, and was not compared", t.name)
		case t.Phase == promoted && (t.here == nil || !found || there.ID != t.Source || len(there.Leaders) != int(t.here.Partitions)):
			r.note("topic %s has been deleted or grown on one side since its promotion, and was not compared", t.name)
		case t.here == nil || !found || there.ID != t.Source:
			r.differ("topic %s has been deleted on one side", t.name)
		default:
			return false
		}
		return true
	})
}

// verifyRecords returns what it waits for.
func (l *link) verifyRecords(ctx context.Context, q survey, topics []topic, r *Report) (waiting error) {
	if len(topics) == 0 {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, waiting := l.ask(asking, q, topics)
	partitions := found.byPartition()
	for _, t := range topics {
		for index := range t.here.Partitions {
			p := PartitionReport{source.Position{Topic: t.name, Index: index}, Comparison{Waiting: "it is between owners"}}
			if c := partitions[p.Position].Verdict; c != nil {
				p.Comparison = *c
			}
			r.Partitions = append(r.Partitions, p)
			switch {
			case !p.Done && p.Waiting != "":
				waiting = fmt.Errorf("partition %d of %s: %s", index, t.name, p.Waiting)
			case !p.Done && waiting == nil:
				waiting = fmt.Errorf("the records of %s", t.name)
			case p.Done && p.Offset != nil:
				r.differ("topic %s, partition %d, offset %d: %s", t.name, index, *p.Offset, p.Difference)
			case p.Note != "":
				r.note("topic %s, partition %d: %s", t.name, index, p.Note)
			}
		}
	}
	return waiting
}

func (l *link) verifyRest(ctx context.Context, pattern string, topics []topic, r *Report) error {
	if err := l.verifyConfigs(ctx, topics, r); err != nil {
		return err
	}
	return l.verifyGroups(ctx, pattern, topics, r)
}

func (l *link) verifyConfigs(ctx context.Context, topics []topic, r *Report) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t topic) bool { return t.Phase == promoted })
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	unfollowed := l.followConfigs(ctx, topics)
	configs, err := l.configsOf(ctx, l.source, l.ns, namesOf(topics))
	if err != nil {
		return err
	}
	if unfollowed != nil {
		r.differ("%v", unfollowed)
	}
	for _, t := range topics {
		here := l.catalog().ByID(t.Topic)
		if here == nil {
			continue
		}
		// Setting them again changes nothing that is right, however the source spells it.
		wanted := here.Overrides.Clone()
		l.frontend.Configure(l.ns, &wanted, changes(nil, configs[t.name].configs))
		have, want := l.frontend.Configs(l.ns, here.Overrides), l.frontend.Configs(l.ns, wanted)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			value, known := configs[t.name].described[name]
			if _, carried := configs[t.name].configs[name]; !carried && known && name != maxMessageBytes && slices.Contains(inheritedConfigs(), name) {
				want[name] = value
			}
			if have[name] != want[name] {
				r.differ("topic %s: %s is %s here, and %s at the source", t.name, name, have[name], want[name])
			}
		}
		for _, name := range slices.Sorted(maps.Keys(configs[t.name].left)) {
			r.note("topic %s: not carried over: %v", t.name, configs[t.name].left[name])
		}
	}
	return nil
}

func (l *link) verifyGroups(ctx context.Context, pattern string, topics []topic, r *Report) error {
	commits, err := l.allGroups(ctx, pattern, topics)
	if err != nil {
		return err
	}
	groups := map[string]bool{}
	for _, o := range commits {
		if !groups[o.Group] && o.LiveHere && o.LiveThere {
			r.differ("group %s has members on both sides", o.Group)
		}
		groups[o.Group] = true
		where := fmt.Sprintf("group %s, in partition %d of %s,", o.Group, o.Index, o.Topic)
		switch {
		case o.There == nil || o.LiveHere:
		case o.Here == nil:
			r.differ("%s is at offset %d at the source, and has no commit here", where, o.There.Offset)
		case o.There.Offset > o.Here.Offset && !o.LiveThere:
			r.note("%s is at offset %d at the source, and at %d here", where, o.There.Offset, o.Here.Offset)
		}
	}
	r.Groups = len(groups)
	return nil
}
