package admin

import (
	"cmp"
	"context"
	"fmt"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func showPersistence(v view) any {
	p := v.inForce.Persistence
	return v.when(v.own.Persistence != nil, map[string]any{
		"bookkeeperEnsemble": p.Quorum.Ensemble, "bookkeeperWriteQuorum": p.Quorum.Write, "bookkeeperAckQuorum": p.Quorum.Ack,
		"managedLedgerMaxMarkDeleteRate": p.SaveRate,
	})
}

func setPersistence(p *metadata.Policies, data []byte) error {
	if p.Persistence = nil; absent(data) {
		return nil
	}
	var ensemble, write, ack integer
	var rate float64
	err := fields{
		"bookkeeperEnsemble": &ensemble, "bookkeeperWriteQuorum": &write, "bookkeeperAckQuorum": &ack, "managedLedgerMaxMarkDeleteRate": &rate,
	}.decode(data)
	p.Persistence = &metadata.Persistence{Quorum: metadata.Quorum{Ensemble: int(ensemble), Write: int(write), Ack: int(ack)}, SaveRate: rate}
	return err
}

// checkQuorum leaves it to a superuser to keep fewer copies than the cluster does, or to use more
// bookies, which no quota counts.
func (r *request) checkQuorum(ctx context.Context, old, next metadata.Policies) error {
	if next.Persistence == nil || old.Persistence != nil && old.Persistence.Quorum == next.Persistence.Quorum {
		return nil
	}
	q, usual := next.Persistence.Quorum, r.gateway.Quorum()
	if err := q.Validate(); err != nil {
		return invalid("%v", err)
	}
	if q.Ensemble <= usual.Ensemble && q.Write == usual.Write && q.Ack >= usual.Ack {
		return nil
	}
	if err := r.require(ctx, superuser); err != nil {
		return fmt.Errorf("a quorum of %s is weaker or wider than the cluster's %s: %w", q, usual, err)
	}
	return nil
}

// checkBookies refuses a new quorum or disk class for which the cluster has too few
// bookies. It would do nothing or, for new ledgers, stop every write.
func (r *request) checkBookies(old, next metadata.Policies, inherited catalog.Policy) error {
	need := cmp.Or(cmp.Or(next.Persistence, &inherited.Persistence).Quorum, r.gateway.Quorum()).Ensemble
	newQuorum := changed(old.Persistence, next.Persistence)
	check := func(class string) error {
		count := 0
		for _, b := range r.gateway.Bookies() {
			if class == "" || b.Class == class {
				count++
			}
		}
		switch {
		case count >= need:
			return nil
		case class == "":
			return invalid("a ledger needs %d bookies, and the cluster has %d", need, count)
		}
		return invalid("a ledger needs %d bookies, and %d have the --disk-class %.64q", need, count, class)
	}
	var hot, warm error
	if class := *cmp.Or(next.HotClass, &inherited.Tiers.HotClass); newQuorum || class != "" && changed(old.HotClass, next.HotClass) {
		hot = check(class)
	}
	if class := *cmp.Or(next.WarmClass, &inherited.Tiers.WarmClass); class != "" && (newQuorum || changed(old.WarmClass, next.WarmClass)) {
		warm = check(class)
	}
	return cmp.Or(hot, warm)
}
