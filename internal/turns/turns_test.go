package turns

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsAreBoundedForEachTenantAndForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := New(1, 2)
		take := func(tenant string, want error) func() {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			done, err := turns.Take(ctx, tenant)
			if !errors.Is(err, want) {
				t.Fatalf("tenant %s got %v, want %v", tenant, err, want)
			}
			return done
		}
		a := take("a", nil)
		take("a", ErrBusy)
		b := take("b", nil)
		take("c", ErrBusy)
		a()
		take("c", nil)()
		if b(); len(turns.tenants) != 0 || len(turns.all) != 0 {
			t.Errorf("a queue or a turn was kept: %v, %d", turns.tenants, len(turns.all))
		}
	})
}
