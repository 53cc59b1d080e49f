package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// DefaultQuiet is for how long nobody must have written to the source itself before a promotion.
	DefaultQuiet = 5 * time.Second
	// callTime is about the longest that Promote and Rollback work before they report.
	callTime = 12 * time.Second
	// heldTogether is the most topics that are held at once.
	heldTogether = 32
)

// Outcome is what a call that may be repeated has come to.
type Outcome struct {
	// Done says that nothing is left to do, and Refused why a repeat would be of no use.
	// With neither, the call is to be made again, and Waiting says what for.
	Done     bool          `json:"done"`
	Refused  []string      `json:"refused,omitempty"`
	Waiting  string        `json:"waiting,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	Topics   []TopicStatus `json:"topics"`
}

// refusal is an error that waiting will not mend.
type refusal struct{ reasons []string }

func (r *refusal) Error() string { return r.reasons[0] }

func (r *refusal) add(format string, args ...any) {
	if len(r.reasons) < maxNotes {
		r.reasons = append(r.reasons, fmt.Sprintf(format, args...))
	}
}

func (r *refusal) or(waiting error) error {
	if len(r.reasons) > 0 {
		return r
	}
	return waiting
}

// repeat tries a step until it succeeds or is refused, or the call's time is up.
func (l *link) repeat(ctx context.Context, chosen []topic, step func([]topic) error) (o Outcome) {
	current := func() (topics []topic) {
		for _, t := range chosen {
			topics = append(topics, l.topic(t.name))
		}
		return topics
	}
	for began := time.Now(); ; {
		err := step(current())
		if refused, ok := errors.AsType[*refusal](err); ok {
			o.Refused = refused.reasons
		} else if o.Done = err == nil; !o.Done {
			if time.Since(began) < callTime && sleep(ctx, l.cfg.Pace/5, nil) {
				continue
			}
			o.Waiting = err.Error()
		}
		break
	}
	for _, t := range current() {
		o.Topics = append(o.Topics, statusOf(t, nil))
		if last := &o.Topics[len(o.Topics)-1]; last.State == Replaying {
			last.State = Following // nobody was asked
		}
	}
	return o
}

// promotion is one call of Promote.
type promotion struct {
	*link
	pattern string
	quiet   time.Duration
	began   time.Time
	// before is where the source ended as the call began. Whoever writes to it past that is a stray.
	before   map[string][]id.Offset
	suspects suspects
	// warnings are about groups, and unenforced about rules.
	warnings, unenforced []string
}

// Promote makes this cluster the one that orders the records of some topics. It promotes
// none while any of them is written to at the source, has a transaction open, or has stopped.
func (s *Service) Promote(ctx context.Context, ns metadata.Namespace, pattern string, quiet time.Duration) (Outcome, error) {
	l, topics, err := s.chooseSome(ctx, ns, pattern)
	if err != nil {
		return Outcome{}, err
	}
	p := promotion{link: l, pattern: pattern, quiet: quiet, began: time.Now(), before: map[string][]id.Offset{}, suspects: suspects{}}
	o := l.repeat(ctx, topics, func(topics []topic) error { return p.step(ctx, topics) })
	o.Warnings = slices.Concat(p.unenforced, p.warnings)
	return o, nil
}

// sortOut divides topics into those that are yet to be promoted and those that have been, and refuses the rest.
func (l *link) sortOut(ctx context.Context, all []topic) (left, done []topic, err error) {
	var refused refusal
	for _, t := range all {
		switch {
		case t.Phase == promoted && t.here == nil:
		case t.Phase == promoted:
			done = append(done, t)
		case t.Problem != "":
			refused.add("topic %s: its copy has stopped: %s", t.name, t.Problem)
		case !t.Phase.copies():
			refused.add("topic %s has been rolled back; `sluice migrate start` resumes it", t.name)
		case t.here == nil:
			return nil, nil, fmt.Errorf("topic %s is being made", t.name)
		default:
			left = append(left, t)
		}
	}
	return left, done, refused.or(l.settleModes(ctx, done))
}

func (p *promotion) step(ctx context.Context, all []topic) error {
	left, done, err := p.sortOut(ctx, all)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		if err := p.inspect(ctx, left); err != nil {
			return err
		}
		p.lastRules(ctx)
	}
	for some := range slices.Chunk(left, heldTogether) {
		if err := p.cutOver(ctx, some, p); err != nil {
			return err
		}
		if done = append(done, some...); time.Since(p.began) > callTime {
			return fmt.Errorf("the rest of the topics; %d are promoted", len(done))
		}
	}
	if len(left) == 0 && !p.reached.Load() {
		return nil // the source has been stopped since
	}
	return p.lastCommits(ctx, done)
}

// inspect finds, without holding any write, what would make a promotion fail.
func (p *promotion) inspect(ctx context.Context, topics []topic) error {
	layout, err := p.askLayout(ctx)
	if err != nil {
		return fmt.Errorf("the source to answer: %w", err)
	}
	for _, t := range topics {
		if there := layout.Topics[t.name]; there.ID != t.Source || len(there.Leaders) != int(t.here.Partitions) {
			return fmt.Errorf("topic %s has %d partitions here, and %d at the source", t.name, t.here.Partitions, len(there.Leaders))
		}
	}
	ends, err := p.settledEnds(ctx, topics)
	if err != nil {
		return err
	}
	for name, offsets := range ends {
		if len(p.before[name]) != len(offsets) {
			p.before[name] = offsets
		}
	}
	found, err := p.ask(ctx, survey{Action: reportProgress, Pattern: p.pattern}, topics)
	if err != nil {
		return err
	}
	err = p.judge(topics, found, func(t topic, index int32, at progress) error {
		// Under load, one of many partitions is always a little behind the latest ends.
		switch lag := p.before[t.name][index] - at.End; {
		case at.Trouble != "":
			return errors.New(at.Trouble)
		case !at.CaughtUp || lag > 0:
			return fmt.Errorf("the copy is %d offsets behind", max(lag, 0))
		case at.Quiet < p.quiet:
			return fmt.Errorf("%s with no producer at the source", p.quiet)
		}
		return nil
	})
	return cmp.Or(err, p.followConfigs(ctx, topics))
}

// settledEnds returns the source's ends, and refuses if a transaction is open before them.
func (p *promotion) settledEnds(ctx context.Context, topics []topic) (map[string][]id.Offset, error) {
	ends, err := p.bounds(ctx, source.End, topics)
	if err != nil {
		return nil, err
	}
	stable, err := p.bounds(ctx, source.Stable, topics)
	if err != nil {
		return nil, err
	}
	var refused refusal
	for _, t := range topics {
		for index, end := range ends[t.name] {
			if first := stable[t.name][index]; first < end {
				refused.add("topic %s: a transaction is open at the source, from offset %d of partition %d; stop its producer, or wait for it to time out", t.name, first, index)
				break
			}
		}
	}
	return ends, refused.or(nil)
}

// judge refuses the topics whose stray writes go on during the call. Otherwise it returns the first thing that check waits for.
func (p *promotion) judge(topics []topic, found findings, check func(topic, int32, progress) error) (waiting error) {
	var refused refusal
	partitions := found.byPartition()
	for _, t := range topics {
		for index := range t.here.Partitions {
			position := source.Position{Topic: t.name, Index: index}
			at, reported := partitions[position]
			var goOn, unsure bool
			if at.Progress.CaughtUp && at.Progress.StrayEnd > offsetAt(p.before[t.name], index) {
				goOn, unsure = p.suspects.weigh(position, at.Progress.StrayEnd, time.Now())
			}
			if goOn {
				refused.add("topic %s: a producer still writes to the source, as at offset %d of partition %d; point it at this cluster, or stop it",
					t.name, at.Progress.StrayEnd-1, index)
				break
			}
			err := errors.New("it is between owners")
			if unsure {
				err = errors.New("the source has a write that no gateway claims, and more may follow")
			} else if reported {
				err = check(t, index, at.Progress)
			}
			if err != nil && waiting == nil {
				waiting = fmt.Errorf("partition %d of %s: %w", index, t.name, err)
			}
		}
	}
	return refused.or(waiting)
}

// lastCommits takes the groups' offsets once more. None can be past the ends, so writes need not wait for it.
func (p *promotion) lastCommits(ctx context.Context, topics []topic) error {
	offsets, err := p.allGroups(ctx, p.pattern, topics)
	if err != nil {
		return fmt.Errorf("the groups' last commits: %w", err)
	}
	p.warnings = nil
	for _, o := range offsets {
		if o.LiveThere && o.There != nil {
			p.warnings = append(p.warnings, fmt.Sprintf("group %s still has members at the source, where it gets no new records of %s; move it", o.Group, o.Topic))
		}
	}
	slices.Sort(p.warnings)
	p.warnings = slices.Compact(p.warnings)
	return nil
}
