package migrate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

// State is how a topic stands, for a person.
type State string

// The states. A topic that is Following has caught up, and takes writes on both sides.
const (
	Replaying   State = "replaying"
	Following   State = "following"
	Stopped     State = "stopped"
	Promoting   State = "promoting"
	Promoted    State = "promoted"
	RollingBack State = "rolling-back"
	RolledBack  State = "rolled-back"
)

// Status is how a namespace's migration stands.
type Status struct {
	Source    []string      `json:"source"`
	ClusterID string        `json:"clusterId"`
	Patterns  []string      `json:"patterns"`
	Rate      int64         `json:"rate"`
	Topics    []TopicStatus `json:"topics"`
	Warnings  []string      `json:"warnings"`
}

// TopicStatus is how one of its topics stands.
type TopicStatus struct {
	Topic      string `json:"topic"`
	State      State  `json:"state"`
	Partitions int32  `json:"partitions"`
	// Lag is in offsets.
	Lag              int64 `json:"lag"`
	BytesPerSecond   int64 `json:"bytesPerSecond"`
	OffsetsPerSecond int64 `json:"offsetsPerSecond"`
	// SecondsLeft is nil if the copy is not gaining on the source.
	SecondsLeft *int64 `json:"secondsLeft"`
	// Direct says that a producer has lately written to the source itself.
	Direct bool `json:"direct"`
	// Strays counts the offsets that the source has taken since the promotion.
	Strays  int64    `json:"strays"`
	HeldMs  int64    `json:"heldMs,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Status reports on the topics whose whole names match a pattern, or on all.
func (s *Service) Status(ctx context.Context, ns metadata.Namespace, pattern string) (Status, error) {
	l, topics, err := s.choose(ctx, ns, pattern)
	if err != nil {
		return Status{}, err
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout/2)
	defer cancel()
	found, err := l.ask(asking, survey{Action: reportProgress, Pattern: pattern}, topics)
	m, partitions := l.migration(), found.byPartition()
	status := Status{
		Source: m.Source.Seeds, ClusterID: m.ClusterID, Patterns: m.Patterns, Rate: m.Rate,
		Topics: []TopicStatus{}, Warnings: append(append([]string{}, found.Notes...), l.onlyHere(pattern)...),
	}
	if err != nil {
		status.Warnings = append(status.Warnings, "a gateway did not report: "+err.Error())
	}
	for _, t := range topics {
		status.Topics = append(status.Topics, statusOf(t, partitions))
	}
	return status, nil
}

func (s *Service) choose(ctx context.Context, ns metadata.Namespace, pattern string) (*link, []topic, error) {
	chosen, err := newSelector(pattern)
	if err != nil {
		return nil, nil, err
	}
	l, err := s.current(ctx, ns)
	if err != nil {
		return nil, nil, err
	}
	return l, l.topics(chosen), nil
}

// chooseSome is choose for a command that must have a topic to act on.
func (s *Service) chooseSome(ctx context.Context, ns metadata.Namespace, pattern string) (*link, []topic, error) {
	l, topics, err := s.choose(ctx, ns, pattern)
	switch {
	case err != nil || len(topics) > 0:
	case len(l.topics(nil)) == 0:
		err = fmt.Errorf("%w: the migration has no topics, since none of the source's matches %q; add some with `sluice migrate start --topics`",
			ErrInvalid, cmp.Or(strings.Join(l.migration().Patterns, "|"), ".*"))
	default:
		err = fmt.Errorf("%w: the migration has no topic whose whole name matches %q; `sluice migrate status` lists its topics", ErrInvalid, pattern)
	}
	return l, topics, err
}

func statusOf(t topic, partitions map[source.Position]finding) TopicStatus {
	s := TopicStatus{Topic: t.name, Strays: t.Strays, HeldMs: t.HeldMs, Problem: t.Problem, Notes: t.Notes}
	s.State = map[phase]State{following: Following, holding: Promoting, promoted: Promoted, returning: RollingBack, returned: RolledBack}[t.Phase]
	if t.Problem != "" {
		s.State = Stopped
	}
	if t.here != nil {
		s.Partitions = t.here.Partitions
	}
	if !t.running() {
		return s
	}
	caughtUp, left := s.Partitions > 0, 0.0
	for index := range s.Partitions {
		p := partitions[source.Position{Topic: t.name, Index: index}].Progress
		caughtUp, s.Lag = caughtUp && p.CaughtUp, s.Lag+p.lag()
		s.BytesPerSecond, s.OffsetsPerSecond = s.BytesPerSecond+int64(p.ByteRate), s.OffsetsPerSecond+int64(p.OffsetRate)
		s.Direct = s.Direct || p.CaughtUp && p.StrayEnd > 0 && p.Quiet < DefaultQuiet
		switch gain := p.OffsetRate - p.SourceRate; {
		case p.CaughtUp && float64(p.lag()) <= p.OffsetRate:
		case p.Known && gain > 0:
			left = max(left, float64(p.lag())/gain)
		default:
			left = math.Inf(1)
		}
		if p.Trouble != "" && s.Problem == "" {
			s.Problem = fmt.Sprintf("partition %d: %s", index, p.Trouble)
		}
	}
	if left < (365 * 24 * time.Hour).Seconds() {
		s.SecondsLeft = new(int64(math.Ceil(left)))
	}
	if !caughtUp && t.Phase == following {
		s.State = Replaying
	}
	return s
}
