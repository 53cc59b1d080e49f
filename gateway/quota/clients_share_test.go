package quota

import (
	"fmt"
	"testing"

	"sluice/metadata"
)

func TestOneTenantCannotTakeAllTheClientsQuotas(t *testing.T) {
	var x clientIndex
	made := 0
	for ; x.hasShare("acme", 8); made++ {
		x.apply(nil, []metadata.Item[ClientQuota]{{Key: fmt.Sprintf("acme/ns-%d/key", made)}})
	}
	if made != 6 || !x.hasShare("rival", 8) {
		t.Errorf("one tenant has %d of 8, and another has room: %t", made, x.hasShare("rival", 8))
	}
}
