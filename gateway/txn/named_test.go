package txn

import (
	"testing"
	"time"

	"sluice/gateway/record"
)

// A client may send a gateway its request while the slot is elsewhere, give up, and
// go on at the coordinator. The slot may come to that gateway before the request does.
func TestEndOnAConnectionOlderThanTheSlotIsSuspect(t *testing.T) {
	r := newRig(t)
	late := Ender{Producer: r.ref.Producer, Connected: time.Now()}
	r.OK(r.write())
	r.coordinator.stop()
	r.awaitPhase(r.owner, Open)
	_, err := r.owner.End(r.Context(), r.ref.Name, late, record.Commit)
	r.Is(err, ErrSuspect)
	_, err = r.owner.End(r.Context(), r.ref.Name, Ender{Producer: r.ref.Producer, Connected: time.Now()}, record.Abort)
	r.OK(err)
	r.awaitPhase(r.owner, Ended)
	r.expectLog(2, 2, 0)
}
