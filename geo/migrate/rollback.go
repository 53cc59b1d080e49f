package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

const (
	// translatedTogether keeps a survey within the size of a call's head.
	translatedTogether = 32
	maxTopicNotes      = 64
)

var errMoved = errors.New("a partition that has just moved")

// Rollback gives some topics back to the source, with their groups' offsets. They can still
// be read here, and take no more writes. The records since a promotion are copied back.
func (s *Service) Rollback(ctx context.Context, ns metadata.Namespace, pattern string) (Outcome, error) {
	l, topics, err := s.chooseSome(ctx, ns, pattern)
	if err != nil {
		return Outcome{}, err
	}
	o := l.repeat(ctx, topics, func(topics []topic) error { return l.rollBack(ctx, pattern, topics) })
	o.Warnings = l.onlyHere(pattern)
	return o, nil
}

func (l *link) rollBack(ctx context.Context, pattern string, topics []topic) error {
	if err := l.turnBack(ctx, topics); err != nil {
		return err
	}
	var unpromoted, back []topic
	for _, t := range topics {
		switch t = l.topic(t.name); {
		case t.here == nil:
		case t.Phase == returning:
			back = append(back, t)
		case t.Phase == returned && t.Ends == nil:
			unpromoted = append(unpromoted, t)
		case t.Phase != returned:
			return fmt.Errorf("topic %s is being promoted", t.name)
		}
	}
	if err := l.settleModes(ctx, slices.Concat(unpromoted, back)); err != nil {
		return err
	}
	if len(unpromoted) > 0 {
		if _, err := l.allGroups(ctx, pattern, unpromoted); err != nil {
			return fmt.Errorf("the groups' offsets to reach the source: %w", err)
		}
	}
	if len(back) == 0 {
		return nil
	}
	notes, err := l.returnRecords(ctx, pattern, back)
	if err != nil {
		return err
	}
	if err := l.returnGroups(ctx, pattern, back, notes); err != nil {
		return err
	}
	return each(back, func(t topic) error {
		return l.edit(ctx, t, func(p *passage) error {
			if p.Phase != returning {
				return errUnchanged
			}
			if p.Phase, p.Notes = returned, notes[t.name]; len(p.Notes) > maxTopicNotes {
				p.Notes = append(p.Notes[:maxTopicNotes:maxTopicNotes], fmt.Sprintf("and %d more", len(p.Notes)-maxTopicNotes))
			}
			return nil
		})
	})
}

// turnBack stops the writes to some topics, once the source is known to be able to take their records.
func (l *link) turnBack(ctx context.Context, topics []topic) error {
	late := slices.DeleteFunc(slices.Clone(topics), func(t topic) bool { return t.Phase != promoted || t.here == nil })
	if len(late) > 0 {
		layout, err := l.askLayout(ctx)
		if err != nil {
			return fmt.Errorf("the source to answer: %w", err)
		}
		var refused refusal
		for _, t := range late {
			if there, found := layout.Topics[t.name]; !found || there.ID != t.Source {
				refused.add("topic %s has been deleted at the source", t.name)
			} else if len(there.Leaders) < int(t.here.Partitions) {
				refused.add("topic %s has %d partitions here and %d at the source; add the rest there first", t.name, t.here.Partitions, len(there.Leaders))
			}
		}
		if err := refused.or(nil); err != nil {
			return err
		}
	}
	bases, err := l.bounds(ctx, source.End, late)
	if err != nil {
		return err
	}
	return each(topics, func(t topic) error {
		if t.Phase == returning || t.Phase == returned {
			return nil
		}
		producer, err := l.cfg.Gateway.NewProducerID(ctx)
		if err != nil {
			return err
		}
		return l.edit(ctx, t, func(p *passage) error {
			switch {
			case p.Phase.copies():
				p.Phase, p.Problem, p.Hold, p.Ends = returned, "", 0, nil
			case p.Phase == promoted && bases[t.name] != nil:
				p.Phase, p.Producer, p.Bases, p.Strays = returning, producer, bases[t.name], 0
			default:
				return errUnchanged
			}
			return nil
		})
	})
}

// returnRecords returns, by topic, what could not be kept.
func (l *link) returnRecords(ctx context.Context, pattern string, topics []topic) (notes map[string][]string, waiting error) {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, waiting := l.ask(asking, survey{Action: copyBack, Pattern: pattern}, topics)
	var refused refusal
	var records int64
	partitions, left := found.byPartition(), 0
	notes = map[string][]string{}
	for _, t := range topics {
		if t.here.Policy.LogTime {
			notes[t.name] = []string{"the source has given the records that went back new timestamps"}
		}
		for index := range t.here.Partitions {
			r := cmp.Or(partitions[source.Position{Topic: t.name, Index: index}].Returned, &returnal{Waiting: "it is between owners"})
			switch records += r.Records; {
			case r.Refused:
				refused.add("partition %d of %s: %s; change the topic's configs there, and run this again", index, t.name, r.Waiting)
			case r.Waiting != "":
				waiting = fmt.Errorf("partition %d of %s: %s", index, t.name, r.Waiting)
			case !r.Done:
				left++
			}
			notes[t.name] = append(notes[t.name], r.Notes...)
		}
	}
	if waiting == nil && left > 0 {
		waiting = fmt.Errorf("%d partitions to be copied back; %d records have been", left, records)
	}
	return notes, refused.or(waiting)
}

// returnGroups commits at the source, translated, the offsets that groups have committed here.
func (l *link) returnGroups(ctx context.Context, pattern string, topics []topic, notes map[string][]string) error {
	commits, err := l.allGroups(ctx, pattern, topics)
	if err != nil {
		return fmt.Errorf("the groups' offsets: %w", err)
	}
	noted := map[[2]string]bool{}
	note := func(o groupOffset, format string) {
		if key := [2]string{o.Group, o.Topic}; !noted[key] {
			noted[key], notes[o.Topic] = true, append(notes[o.Topic], fmt.Sprintf(format, o.Group))
		}
	}
	commits = slices.DeleteFunc(commits, func(o groupOffset) bool {
		switch {
		case o.Native && o.LiveThere:
			note(o, "group %s has members at the source, so its offsets there were left as they are")
		case o.Native && o.LiveHere:
			note(o, "group %s still has members here, and will read again at the source what they commit from now on")
		}
		return !o.Native || o.LiveThere
	})
	byGroup := map[string]map[source.Position]source.Commit{}
	for some := range slices.Chunk(commits, translatedTogether) {
		found, err := l.ask(ctx, survey{Action: translateOffsets, Translate: some}, nil)
		if err != nil || len(found.Groups) != len(some) {
			return cmp.Or(err, errMoved)
		}
		for _, o := range found.Groups {
			if byGroup[o.Group] == nil {
				byGroup[o.Group] = map[source.Position]source.Commit{}
			}
			byGroup[o.Group][o.Position] = *o.There
		}
	}
	return each(slices.Collect(maps.Keys(byGroup)), func(group string) error { return l.source.Commit(ctx, group, byGroup[group]) })
}
