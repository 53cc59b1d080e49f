package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// drainTimeout bounds a hold, and holdTimeout one whose gateway has died.
const drainTimeout, holdTimeout = 4 * time.Second, 6 * time.Second

// ending is how a promotion learns where the copy is to end, and that it has.
type ending interface {
	heldEnds(ctx context.Context, topics []topic) (map[string][]id.Offset, error)
	drain(ctx context.Context, topics []topic, ends map[string][]id.Offset) error
}

// cutOver holds the writes to some topics, drains them and promotes them. If it fails they follow again.
func (l *link) cutOver(ctx context.Context, topics []topic, by ending) (err error) {
	hold, began := rand.Uint64()|1, time.Now()
	ctx = context.WithoutCancel(ctx) // a caller that hangs up must not leave writes held
	draining, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	held := func(ctx context.Context, edit func(topic, *passage)) error {
		return each(topics, func(t topic) error {
			return l.edit(ctx, t, func(now *passage) error {
				if now.Phase != holding || now.Hold != hold {
					return fmt.Errorf("the hold on topic %s was ended", t.name)
				}
				edit(t, now)
				return nil
			})
		})
	}
	defer func() {
		if err != nil { // what this leaves undone, the steward does
			_ = each(topics, func(t topic) error { return cmp.Or(l.release(ctx, t, hold), l.settleMode(ctx, t.name)) })
		}
	}()
	err = each(topics, func(t topic) error {
		return l.edit(draining, t, func(now *passage) error {
			if !now.running() { // another's hold is taken over, and that call fails
				return fmt.Errorf("topic %s is no longer following", t.name)
			}
			now.Phase, now.Hold, now.Ends = holding, hold, nil
			return nil
		})
	})
	if err != nil {
		return err
	}
	ends, err := by.heldEnds(draining, topics)
	if err != nil {
		return err
	}
	if err := held(draining, func(t topic, now *passage) { now.Ends = ends[t.name] }); err != nil {
		return err
	}
	if err := by.drain(draining, topics, ends); err != nil {
		return err
	}
	err = held(ctx, func(_ topic, now *passage) {
		now.Phase, now.Hold, now.HeldMs = promoted, 0, time.Since(began).Milliseconds()
	})
	if err != nil {
		return err
	}
	l.cfg.Logger.Info("promoted topics", "namespace", l.ns, "topics", namesOf(topics), "held", time.Since(began))
	return each(topics, func(t topic) error { return l.settleMode(ctx, t.name) })
}

func (p *promotion) heldEnds(ctx context.Context, topics []topic) (map[string][]id.Offset, error) {
	if _, err := p.ask(ctx, survey{Action: awaitAnswers}, topics); err != nil {
		return nil, fmt.Errorf("the source's answers to forwarded writes: %w", err)
	}
	return p.settledEnds(ctx, topics)
}

// drain waits for the copy to end just where the source does.
func (p *promotion) drain(ctx context.Context, topics []topic, ends map[string][]id.Offset) error {
	found, err := p.ask(ctx, survey{Action: awaitEnds}, topics)
	if err != nil {
		return fmt.Errorf("the copy to drain: %w", err)
	}
	after, err := p.bounds(ctx, source.End, topics)
	if err = cmp.Or(err, p.catalog().Sync(ctx)); err != nil {
		return err
	}
	for _, t := range topics {
		if here := p.catalog().ByID(t.Topic); here == nil || here.Partitions != t.here.Partitions {
			return fmt.Errorf("topic %s was grown or deleted while writes were held", t.name)
		}
	}
	return p.judge(topics, found, func(t topic, index int32, at progress) error {
		switch end := ends[t.name][index]; {
		case at.End != end || after[t.name][index] != end:
			return errors.New("the source was written to while writes were held")
		case !at.CaughtUp:
			return errors.New("its new owner has yet to check the copy")
		case at.OpenTxns > 0:
			return errors.New("a transaction has no marker here, though the source has ended it")
		}
		return nil
	})
}

// release ends a hold that has not led to a promotion.
func (l *link) release(ctx context.Context, t topic, hold uint64) error {
	return l.edit(ctx, t, func(p *passage) error {
		if p.Phase != holding || p.Hold != hold {
			return errUnchanged
		}
		p.Phase, p.Hold, p.Ends = following, 0, nil
		return nil
	})
}

// mend is the steward's chore that writes wait for. So it waits for no other, nor for the source.
func (l *link) mend() {
	slots, holds := l.cfg.Gateway.Slots(), map[uint64]time.Time{}
	for sleep(l.ctx, l.cfg.Pace, nil) {
		if _, err := slots.Claim(slots.OfKey(l.ns, stewardKey)); err == nil {
			ctx, cancel := context.WithTimeout(l.ctx, askTimeout)
			l.note("steward/phases", l.mendPhases(ctx, holds))
			cancel()
		}
	}
}

// mendPhases ends what a gateway left half done when it died. holds has when each was first seen.
func (l *link) mendPhases(ctx context.Context, holds map[uint64]time.Time) error {
	topics, standing := l.topics(nil), map[uint64]bool{}
	for _, t := range topics {
		if standing[t.Hold] = true; t.Phase == holding && holds[t.Hold].IsZero() {
			holds[t.Hold] = time.Now()
		}
	}
	maps.DeleteFunc(holds, func(hold uint64, _ time.Time) bool { return !standing[hold] })
	return each(topics, func(t topic) error {
		switch {
		case t.Phase == holding && time.Since(holds[t.Hold]) > holdTimeout:
			return l.release(ctx, t, t.Hold)
		case t.unsettled():
			return l.settleMode(ctx, t.name)
		}
		return nil
	})
}
