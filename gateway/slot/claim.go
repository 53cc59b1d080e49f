package slot

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"sluice/internal/id"
	"sluice/metadata"
)

// ErrNotOwner means that this gateway does not own the slot, or no longer does.
var ErrNotOwner = errors.New("this gateway does not own the slot")

// Claim is this gateway's hold on a slot for one epoch.
type Claim struct {
	Slot  id.Slot
	Epoch id.Epoch
	// Revision is that of the slot's record, which changes only with the epoch.
	Revision metadata.Revision
	// Since is when this gateway learnt that it had the slot.
	Since time.Time

	owner *Map
	ctx   context.Context
	end   context.CancelCauseFunc

	withdrawn atomic.Bool
}

func (m *Map) newClaim(record metadata.SlotOwner) *Claim {
	c := &Claim{Slot: record.Slot, Epoch: record.Epoch, Revision: record.Revision, Since: time.Now(), owner: m}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// Context ends, with ErrNotOwner as its cause, when the slot is known to be
// lost. That etcd cannot be reached does not end it.
func (c *Claim) Context() context.Context { return c.ctx }

func (c *Claim) held() bool { return c != nil && c.ctx.Err() == nil }

// Withdraw keeps new work from the claim, while what was begun under it is finished.
// Only Config.Drain may call it.
func (c *Claim) Withdraw() { c.withdrawn.Store(true) }

// Serves reports whether new work may begin under the claim.
func (c *Claim) Serves() bool { return c.held() && !c.withdrawn.Load() }

// Confirm returns nil only if the slot was still at this epoch at some moment
// after the call began. Concurrent callers, of any slots, share one read.
func (c *Claim) Confirm(ctx context.Context) error {
	if !c.held() {
		return ErrNotOwner
	}
	err := c.owner.view.Sync(ctx)
	switch {
	case !c.held():
		return ErrNotOwner
	case err != nil:
		return fmt.Errorf("confirm the epoch of slot %d: %w", c.Slot, err)
	}
	return nil
}

// Fenced ends the claim, because a bookie has refused its epoch. If the slot's
// record still names this gateway, it takes the slot again at the next epoch.
func (c *Claim) Fenced() {
	if c.held() {
		c.end(ErrNotOwner)
		c.owner.wakeUp()
	}
}
