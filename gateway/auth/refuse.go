package auth

import (
	"fmt"
	"net/netip"
)

// RefuseLogin audits a login that a frontend refuses for a reason of its protocol's,
// and returns ErrUnauthenticated with that reason. name is empty unless it was proved.
func (a *Authority) RefuseLogin(by Method, name string, host netip.Addr, why string) error {
	return a.audit.failed(by, name, host, fmt.Errorf("%w: %s", ErrUnauthenticated, why))
}
