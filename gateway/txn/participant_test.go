package txn

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/offsets"
	"sluice/gateway/record"
	"sluice/internal/rpc"
)

// remoteGroup returns a group that the partition's owner coordinates, with a name of so many bytes.
func (r *rig) remoteGroup(nameBytes int) Participant {
	slots := r.Gateway.Slots()
	for i := 0; ; i++ {
		g := offsets.Group{Namespace: catalog.Default(), Name: fmt.Sprintf("%04d", i) + strings.Repeat("g", nameBytes-4)}
		if slots.Owner(slots.OfKey(g.Namespace, g.Name)).Node == 2 {
			return Group(g)
		}
	}
}

func TestParticipantThatCouldNeverBeToldIsRefused(t *testing.T) {
	r := newRig(t)
	r.OK(r.write())
	r.Is(r.coordinator.Add(r.Context(), r.ref, []Participant{r.remoteGroup(rpc.MaxHeadBytes)}, time.Now()), ErrInvalid)
	r.OK(r.coordinator.Add(r.Context(), r.ref, []Participant{r.remoteGroup(maxNameBytes)}, time.Now()))
	r.end(record.Commit)
	r.awaitPhase(r.coordinator, Ended)
}
