package auth

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
)

func TestHostThatGuessesPasswordsDoesNotHoldUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newPasswordChecker()
		c.cores = make(chan struct{}, 1)
		guesser, other := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
		release, _ := c.takeCore(t.Context(), guesser)
		var served []netip.Addr // the core guards it
		for _, host := range append(slices.Repeat([]netip.Addr{guesser}, 100), other) {
			go func() {
				done, _ := c.takeCore(t.Context(), host)
				served = append(served, host)
				done()
			}()
			synctest.Wait()
		}
		release()
		synctest.Wait()
		if turn := slices.Index(served, other); turn != 1 || len(served) != 101 || len(c.hosts) > 0 {
			t.Errorf("the other host had turn %d of %d, and %d hosts are remembered", turn, len(served), len(c.hosts))
		}
	})
}
