package subscription_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"sluice/gateway/managedlog"
	. "sluice/gateway/subscription" //nolint:revive // see rig_test.go
	"sluice/internal/id"
)

// shareRig is a rig with a share named as its subscription is.
type shareRig struct {
	*rig
	takeOver func()
	rules    ShareRules
	exact    bool
}

func newShareRig(t *testing.T, batches ...int32) *shareRig {
	r, takeOver := durableRig(t)
	for _, count := range batches {
		r.log.add(message{count: count, divisible: true})
	}
	r.ok(r.set.MakeShare(t.Context(), "sub", 1, 0))
	return &shareRig{rig: r, takeOver: takeOver, rules: ShareRules{LockTime: time.Hour, DeliveryLimit: 10, MaxInFlight: 1000}}
}

func (r *shareRig) share() Share {
	r.Helper()
	share, err := r.set.Share("sub")
	r.ok(err)
	r.ok(share.Start(r.Context(), func() (id.Offset, error) { return Latest, nil }))
	return share
}

func (r *shareRig) acquire(member string, n int64) []Acquired {
	r.Helper()
	share := r.share()
	_, end := r.log.Bounds()
	offer, err := share.Offer(end, n, r.rules)
	if r.ok(err); offer.Records == 0 {
		return nil
	}
	read, err := r.log.Read(r.Context(), offer.From, offer.Bytes)
	r.ok(err)
	got, _, err := share.Acquire(Claim{Member: member, From: offer.From, Batches: read.List, MaxRecords: n, Exact: r.exact}, r.rules)
	r.ok(err)
	return got
}

func (r *shareRig) acquires(member string, n int64, want ...Acquired) {
	r.Helper()
	got := r.acquire(member, n)
	r.expect(slices.Equal(got, want), "%s acquired %v, want %v", member, got, want)
}

func (r *shareRig) settles(member string, settlements ...Settlement) {
	r.Helper()
	r.ok(r.share().Settle(member, settlements, r.rules))
	r.ok(r.share().Save(r.Context()))
}

func (r *shareRig) stands(start id.Offset, lag int64) {
	r.Helper()
	p := r.share().Progress()
	r.expect(p.Start == start && p.Lag == lag, "the share is at %+v, want start %d and lag %d", p, start, lag)
}

func TestShareKeepsSettlementsAndDeliveryCountsAcrossACrash(t *testing.T) {
	r := newShareRig(t, 4, 4, 4)
	r.acquires("a", 5, Acquired{0, 8, 1})
	r.exact = true
	r.acquires("b", 3, Acquired{8, 11, 1})
	r.settles("a", Settlement{0, 2, Done}, Settlement{2, 3, Retry}, Settlement{5, 7, Done})
	r.takeOver()
	r.stands(2, 8)
	r.acquires("b", 99, Acquired{2, 3, 2}, Acquired{3, 5, 1}, Acquired{7, 12, 1})
}

func TestShareSettlesAllOrNothingAndOnlyForTheHolder(t *testing.T) {
	r := newShareRig(t, 2, 2, 2)
	r.acquires("a", 1, Acquired{0, 2, 1})
	r.acquires("b", 1, Acquired{2, 4, 1})
	err := r.share().Settle("a", []Settlement{{0, 2, Done}, {2, 3, Done}}, r.rules)
	r.expect(errors.Is(err, ErrNotHeld), "settling another's record: %v", err)
	err = r.share().Settle("b", []Settlement{{2, 5, Done}}, r.rules)
	r.expect(errors.Is(err, ErrNotAcquired), "settling an unread record: %v", err)
	r.stands(0, 6)
	r.settles("a", Settlement{0, 2, Done})
	r.settles("a", Settlement{0, 2, Retry}) // left behind, so ignored
	r.stands(2, 4)
}

func TestShareLockExpiresUnlessRenewed(t *testing.T) {
	r := newShareRig(t, 2)
	woken := make(chan struct{}, 1)
	r.acquires("a", 2, Acquired{0, 2, 1})
	r.share().Watch(woken)
	r.rules.LockTime = 20 * time.Millisecond
	r.settles("a", Settlement{1, 2, Renew})
	<-woken
	r.rules.LockTime = time.Hour
	r.acquires("b", 2, Acquired{1, 2, 2})
	r.share().Unwatch(woken)
	r.expect(!r.set.Idle(), "a share with locks is idle")
	r.share().Release("a")
	r.share().Release("b")
	r.settle(r.set.Idle)
}

func TestShareIsolatesAndThenGivesUpARecordThatKeepsFailing(t *testing.T) {
	r := newShareRig(t, 8, 1)
	r.rules.DeliveryLimit = 5
	for delivery := range uint32(3) {
		r.acquires("a", 8, Acquired{0, 8, delivery + 1})
		r.share().Release("a")
	}
	r.acquires("a", 9, Acquired{0, 4, 4})
	r.share().Release("a")
	r.acquires("a", 9, Acquired{0, 1, 5})
	r.share().Release("a")
	r.stands(1, 8)
}

func TestShareStopsAtItsLimitInFlight(t *testing.T) {
	r := newShareRig(t, 3, 3, 3)
	r.rules.MaxInFlight = 4
	r.acquires("a", 99, Acquired{0, 6, 1})
	r.settles("a", Settlement{1, 5, Done}, Settlement{5, 6, Retry})
	r.acquires("b", 99, Acquired{5, 6, 2})
	r.acquires("b", 99)
	woken := make(chan struct{}, 1)
	r.share().Watch(woken)
	r.settles("a", Settlement{0, 1, Done})
	<-woken
	r.acquires("b", 99, Acquired{6, 9, 1})
}

func TestShareCrossesGapsAndFollowsTheLogsStart(t *testing.T) {
	r := newShareRig(t, 2, 5000, 2, 2)
	r.log.change(func() { r.log.batches = slices.Delete(r.log.batches, 1, 2) })
	r.acquires("a", 1, Acquired{0, 2, 1})
	r.stands(0, 6)
	r.log.change(func() { r.log.start = 5003 })
	r.acquires("b", 99, Acquired{5003, 5006, 1})
	r.settles("a", Settlement{0, 2, Retry})
	r.stands(5003, 3)
}

func TestShareIsApartFromSubscriptions(t *testing.T) {
	r := newShareRig(t, 3)
	r.expect(r.set.Hold() == managedlog.NoHold && r.set.CompactionHold() == managedlog.NoHold, "a share holds the log back")
	r.expect(len(r.set.List()) == 0 && !Stored(r.storage.Table, r.storage.partition), "a share passes for a subscription")
	c := r.join(shared, 3)
	c.gets(0, 1, 2)
	c.acksDurably(Ack{Offset: 0})
	r.ok(r.set.Delete(t.Context(), "sub", true))
	r.takeOver()
	r.acquires("a", 3, Acquired{0, 3, 1})

	r.ok(Prune(t.Context(), r.storage.Table, func(id.Topic) bool { return false }))
	r.takeOver()
	_, err := r.set.Share("sub")
	r.expect(errors.Is(err, ErrNotFound), "the share of a deleted topic: %v", err)
}

func TestShareObeysOnlyItsLatestGeneration(t *testing.T) {
	r := newShareRig(t, 6)
	ctx := t.Context()
	r.ok(r.set.MakeShare(ctx, "sub", 1, 3))
	r.stands(0, 6)
	r.ok(r.set.MakeShare(ctx, "sub", 2, Unstarted))
	r.stands(6, 0)
	r.log.add(plain(1)...)
	r.ok(r.set.MoveShare(ctx, "sub", 1, 0))
	r.ok(r.set.DeleteShare(ctx, "sub", 1))
	r.takeOver()
	r.stands(6, 1)
	r.ok(r.set.MoveShare(ctx, "sub", 2, 4))
	r.stands(4, 3)
	r.ok(r.set.DeleteShare(ctx, "sub", 2))
	r.takeOver()
	_, err := r.set.Share("sub")
	r.expect(errors.Is(err, ErrNotFound), "a deleted share: %v", err)
}

func TestShareAgreesWithAModel(t *testing.T) {
	const n, limit = 600, 4
	random := rand.New(rand.NewPCG(1, 2))
	r := newShareRig(t, slices.Repeat([]int32{1, 7, 12}, n/20)...)
	r.rules.DeliveryLimit, r.rules.MaxInFlight = limit, 50
	var (
		holder     [n]string
		deliveries [n]uint32
		settled    [n]bool
	)
	for step := 0; slices.Contains(settled[:], false); step++ {
		r.expect(step < 100*n, "the share is stuck at %+v", r.share().Progress())
		member := string(rune('a' + random.IntN(3)))
		r.exact = random.IntN(2) == 0
		for _, got := range r.acquire(member, 1+random.Int64N(15)) {
			for o := got.From; o < got.To; o++ {
				deliveries[o]++
				r.expect(holder[o] == "" && !settled[o] && got.Delivery == deliveries[o], "step %d: offset %d in %v", step, o, got)
				holder[o] = member
			}
		}
		var settlements []Settlement
		for o := range id.Offset(n) {
			if holder[o] == member && random.IntN(2) == 0 {
				outcome := Outcome(random.IntN(2))
				settlements = append(settlements, Settlement{o, o + 1, outcome})
				holder[o], settled[o] = "", outcome == Done || deliveries[o] == limit
			}
		}
		r.ok(r.share().Settle(member, settlements, r.rules))
	}
	r.stands(n, 0)
}
