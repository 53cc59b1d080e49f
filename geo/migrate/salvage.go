package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

// salvage is one call of PromoteAlone.
type salvage struct {
	*link
	warnings []string
}

// PromoteAlone is Promote for a source that is gone for good: the topics go on from what
// was copied. Every write that was acknowledged here is among that. It refuses while the source answers.
func (s *Service) PromoteAlone(ctx context.Context, ns metadata.Namespace, pattern string) (Outcome, error) {
	l, topics, err := s.chooseSome(ctx, ns, pattern)
	if err != nil {
		return Outcome{}, err
	}
	began, v := time.Now(), salvage{link: l}
	asking, cancel := context.WithTimeout(ctx, askTimeout/2)
	defer cancel()
	_, unreached := l.askLayout(asking)
	if ctx.Err() != nil {
		return Outcome{}, ctx.Err()
	}
	o := l.repeat(ctx, topics, func(topics []topic) error {
		left, _, err := l.sortOut(ctx, topics)
		if len(left) > 0 && unreached == nil {
			return &refusal{[]string{"the source answers, so promote without --source-lost, and lose nothing"}}
		}
		for some := range slices.Chunk(left, heldTogether) {
			if err == nil && time.Since(began) > callTime {
				err = errors.New("the rest of the topics")
			}
			if err == nil {
				err = l.cutOver(ctx, some, &v)
			}
		}
		return err
	})
	o.Warnings = v.warnings
	return o, nil
}

func (v *salvage) heldEnds(ctx context.Context, topics []topic) (map[string][]id.Offset, error) {
	ends := map[string][]id.Offset{}
	return ends, v.eachPartition(ctx, reportProgress, topics, func(t topic, _ int32, at progress) error {
		ends[t.name] = append(ends[t.name], at.End)
		return nil
	})
}

func (v *salvage) drain(ctx context.Context, topics []topic, ends map[string][]id.Offset) error {
	var warnings []string
	err := v.eachPartition(ctx, awaitEnds, topics, func(t topic, index int32, at progress) error {
		where := fmt.Sprintf("partition %d of %s", index, t.name)
		if at.End != ends[t.name][index] {
			return fmt.Errorf("the last batches of %s", where)
		}
		if lag := at.lag(); lag > 0 {
			warnings = append(warnings, fmt.Sprintf("%s lacks at least %d offsets that the source had, from %d on", where, lag, at.End))
		}
		if at.OpenTxns > 0 {
			warnings = append(warnings, where+" has a transaction whose outcome only the source knew; committed reads stop at it until it is aborted with kafka-transactions.sh")
		}
		return nil
	})
	if err == nil && len(v.warnings) < maxNotes {
		v.warnings = append(v.warnings, warnings...)
	}
	return err
}

func (v *salvage) eachPartition(ctx context.Context, a action, topics []topic, visit func(topic, int32, progress) error) error {
	found, err := v.ask(ctx, survey{Action: a}, topics)
	partitions := found.byPartition()
	for _, t := range topics {
		for index := int32(0); err == nil && index < t.here.Partitions; index++ {
			at, reported := partitions[source.Position{Topic: t.name, Index: index}]
			if !reported {
				return fmt.Errorf("partition %d of %s, which is between owners", index, t.name)
			}
			err = visit(t, index, at.Progress)
		}
	}
	return err
}
