package txn

import (
	"encoding/binary"
	"fmt"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
)

// maxShareBytes bounds what one tenant's anonymous transactions are charged in
// one shard. If a gateway has every lane, that is a quarter of its room.
const maxShareBytes = maxGatewayBytes / Lanes / 4

// Owner is the principal that began an anonymous transaction. One that was begun
// without authentication has the zero Owner.
type Owner struct {
	Name   string             `json:"name"`
	Within metadata.Namespace `json:"within,omitzero"`
	// Tenant is that of its home then. It is no part of who it is.
	Tenant string `json:"tenant"`
}

// Caller is who asks about an anonymous transaction. The zero value is a client
// of a gateway that has no authentication, and may do anything.
type Caller struct {
	Owner     Owner `json:"owner"`
	Superuser bool  `json:"superuser,omitempty"`
}

// CallerOf returns the Caller that a principal is now.
func CallerOf(a *auth.Authority, p *auth.Principal) Caller {
	if !a.Enforced() {
		return Caller{}
	}
	return Caller{Owner{Name: p.Name, Within: p.Within, Tenant: p.Home.Tenant}, a.Allows(p, auth.Alter, auth.Cluster())}
}

// Unrestricted reports whether the caller may use any transaction.
func (c Caller) Unrestricted() bool { return c.Superuser || c.Owner == Owner{} }

// MayUse reports whether the caller may add to a transaction, write in it and end it.
func (c Caller) MayUse(of Owner) bool {
	return c.Unrestricted() || c.Owner.Name == of.Name && c.Owner.Within == of.Within
}

// share is whose room a transaction takes: its owner's tenant's. A principal that
// has the default home and no bounds may be of any tenant, so it has its own.
func (o Owner) share() string {
	switch {
	case o.Within.Tenant != "":
		return o.Within.Tenant
	case o.Tenant == catalog.Default().Tenant:
		return o.Tenant + "/" + o.Name
	}
	return o.Tenant
}

func (o *Owner) parts() [4]*string {
	return [...]*string{&o.Name, &o.Within.Tenant, &o.Within.Name, &o.Tenant}
}

func (o Owner) size() int {
	return len(o.Name) + len(o.Within.Tenant) + len(o.Within.Name) + len(o.Tenant)
}

func (o Owner) appendTo(b []byte) []byte {
	for _, part := range o.parts() {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(*part))), *part...)
	}
	return b
}

func parseOwner(b []byte) (o Owner, err error) {
	for _, part := range o.parts() {
		if len(b) < 2 || len(b) < 2+int(binary.BigEndian.Uint16(b)) {
			return Owner{}, errMalformed
		}
		end := 2 + int(binary.BigEndian.Uint16(b))
		*part, b = string(b[2:end]), b[end:]
	}
	if len(b) > 0 || o.Name == "" {
		return Owner{}, errMalformed
	}
	return o, nil
}

// shareOf is whose room an entry takes: everyone's, if clients are not told apart.
func (s *shard) shareOf(e *entry) string {
	if e.owner != (Owner{}) || !s.gateway.Auth().Enforced() {
		return e.owner.share()
	}
	name, _ := nameOf(e.key)
	return name.Namespace.Tenant
}

// checkRoom says why an entry may not be charged more. It needs mu.
func (s *shard) checkRoom(e *entry, cost int) error {
	switch {
	case cost <= 0:
	case e.owner != (Owner{}) && s.owned.Held(e.owner.share())+cost > maxShareBytes:
		return fmt.Errorf("%w of %d MiB, which counts each until %v after its end", ErrShare, maxShareBytes>>20, outcomeKept)
	case !s.bytes.Fits(s.shareOf(e), cost, maxGatewayBytes):
		return ErrNoRoom
	}
	return nil
}

// charge adds to what an entry costs the gateway and its owner. It needs mu.
func (s *shard) charge(e *entry, cost int) {
	if cost == 0 {
		return
	}
	e.charged += cost
	s.bytes.Add(s.shareOf(e), cost)
	if e.owner != (Owner{}) {
		s.owned.Add(e.owner.share(), cost)
	}
}
