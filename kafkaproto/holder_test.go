package kafkaproto

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
)

func TestTenantCannotTakeEveryFetchSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFetchCache()
		c.maxSessions = 16
		open := func(tenant string, tries int) (opened int) {
			for range tries {
				req := fetchRequest(&catalog.Topic{}, 0)
				req.SessionEpoch = openingEpoch
				if s, _ := c.take(holder{tenant: tenant}, req); s != nil {
					c.giveBack(s)
					opened++
				}
			}
			return opened
		}
		if modest, greedy, late := open("modest", 1), open("greedy", 100), open("late", 2); modest != 1 || greedy != 11 || late != 2 {
			t.Errorf("the tenants got %d, %d and %d sessions", modest, greedy, late)
		}
		time.Sleep(sessionYields)
		if open("greedy", 100); c.places.Held("modest") != 1 || c.places.Held("late") != 2 {
			t.Error("the tenant with the most has evicted another's session")
		}
		time.Sleep(sessionYields)
		if got := open("late", 4); got != 4 {
			t.Errorf("beside another's idle sessions, a tenant got %d of 4", got)
		}
	})
}

func TestTenantCannotTakeEveryShareSession(t *testing.T) {
	t.Parallel()
	var sessions shareSessions
	open := func(tenant string, n int) error {
		_, err := sessions.open(t.Context(), shareMember{id: fmt.Sprint(tenant, n), by: holder{tenant: tenant}}, nil)
		return err
	}
	n := 0
	for open("greedy", n) == nil {
		n++
	}
	if err := open("greedy", n); n != maxShareSessions*3/4 || !errors.Is(err, kerr.ShareSessionLimitReached) {
		t.Errorf("one tenant got %d sessions, and then %v", n, err)
	}
	if err := open("modest", 0); err != nil {
		t.Error(err)
	}
}
