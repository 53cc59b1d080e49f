package offsets

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
)

// A release without expiry may have stored a table's commits. So the table says
// when expiry began in it, and no commit counts as older than that.
//
//	key    x
//	value  | version u8 | time in Unix ms i64 |
const beganVersion = 1

// ExpiryBegan returns when expiry began in the table. That is zero until BeginExpiry.
func (s *Store) ExpiryBegan() (time.Time, error) {
	switch value, found := s.table.Get(table.OffsetExpiry); {
	case !found:
		return time.Time{}, nil
	case len(value) > 0 && value[0] > beganVersion:
		return time.Time{}, fmt.Errorf(
			"the start of offset expiry has format version %d and this build reads up to %d: upgrade this node", value[0], beganVersion)
	case len(value) != 9 || value[0] != beganVersion:
		return time.Time{}, errors.New("the start of offset expiry is malformed")
	default:
		return time.UnixMilli(int64(binary.BigEndian.Uint64(value[1:]))), nil
	}
}

// BeginExpiry stores what ExpiryBegan returns.
func (s *Store) BeginExpiry(ctx context.Context, at time.Time) error {
	return s.table.Write(ctx, table.Put(table.OffsetExpiry, binary.BigEndian.AppendUint64([]byte{beganVersion}, uint64(at.UnixMilli()))))
}

// Aging is what a group has, sorted by whether it might expire.
type Aging struct {
	Old     []Commit // with no metadata
	HasMore bool     // newer commits, or staged ones
}

// Survey sorts the commits that were submitted before the call. One is not old,
// whatever old says, while a commit is staged for its partition.
func (s *Store) Survey(ctx context.Context, old func(*Commit) bool) (map[Group]Aging, error) {
	if err := s.table.Flush(ctx); err != nil {
		return nil, err
	}
	type position struct {
		group Group
		log   id.Log
	}
	groups, staged := map[Group]Aging{}, map[position]bool{}
	// These first, so that one whose transaction commits meanwhile is not missed.
	for key, value := range s.table.Scan(table.StagedOffsets) {
		_, g, c, _, err := decodeStaged(key, value)
		if err != nil {
			return nil, err
		}
		groups[g], staged[position{g, c.Log}] = Aging{HasMore: true}, true
	}
	for key, value := range s.table.Scan(table.Offsets) {
		g, c, err := decode(key, value)
		if err != nil {
			return nil, err
		}
		a := groups[g]
		if c.Metadata = ""; old(&c) && !staged[position{g, c.Log}] {
			a.Old = append(a.Old, c)
		} else {
			a.HasMore = true
		}
		groups[g] = a
	}
	return groups, nil
}
