package metadata

import "context"

const defaultsKey = catalogPrefix + "defaults"

// Defaults are the policies that are set on the whole cluster while it runs. They
// beat each gateway's flags.
type Defaults struct {
	Policies Policies `json:"policies"`

	// The rest is set by the store, as a Topic's is.
	Writes   []uint64 `json:"writes,omitempty"`
	Modified Revision `json:"-"`
}

// PutDefaults stores d if its record is still at d.Modified, which is 0 for the
// first. Otherwise it returns ErrChanged.
func (s *Store) PutDefaults(ctx context.Context, d Defaults) error {
	_, err := s.replace(ctx, defaultsKey, d.Modified, d.Writes, func(writes []uint64) any {
		d.Writes = writes
		return d
	})
	return describe("the cluster's", "configuration", err)
}

func decodeDefaults(p Pair) (CatalogChange, error) {
	if p.deleted() {
		return CatalogChange{Defaults: &Defaults{}}, nil
	}
	record, err := decode[Defaults](p)
	record.Modified = p.Modified
	return CatalogChange{Defaults: &record}, err
}
