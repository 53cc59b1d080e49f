package subscription

import (
	"time"

	"sluice/gateway/quota"
)

// Meter holds what a partition's subscriptions are sent to their quotas. Its methods are [quota.Quotas]'s.
type Meter interface {
	Charge(subscription string, sent quota.Amount) time.Duration
	Portion(subscription string) quota.Amount
}

// throttle is a dispatcher's place among those that share a quota.
type throttle struct {
	turn          time.Time // when it may send; zero until it has something to
	portion, sent quota.Amount
	waiting       bool
}

// awaitTurn returns how long to wait before sending more.
func (r *dispatcher) awaitTurn(now time.Time) time.Duration {
	meter := r.set.cfg.Meter
	if meter == nil {
		return 0
	}
	// Others' later debts do not put the turn off, and a raised quota brings it forward.
	if turn := now.Add(meter.Charge(r.name, quota.Amount{})); r.throttle.turn.IsZero() || turn.Before(r.throttle.turn) {
		r.throttle.turn = turn
	}
	r.throttle.portion = meter.Portion(r.name)
	return r.throttle.turn.Sub(now)
}

// endTurn charges for what has been sent.
func (r *dispatcher) endTurn() {
	if meter := r.set.cfg.Meter; meter != nil && r.throttle.sent != (quota.Amount{}) {
		meter.Charge(r.name, r.throttle.sent)
		r.throttle = throttle{}
	}
}
