package pulsarproto

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/slot"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

const (
	// reloadPause is the wait before asking again for a partition that is on its way.
	reloadPause = 20 * time.Millisecond
	// maxPropertyBytes bounds the properties of a producer, a consumer or a subscription.
	maxPropertyBytes = 64 << 10
	// maxNameBytes bounds their names.
	maxNameBytes = 512
)

// place is a loaded partition, and how message ids name it.
type place struct {
	*topic.Partition
	ledger int64
	index  int32 // -1 if the topic is unpartitioned
}

func (p *place) messageID(entry id.Offset) wire.MessageID {
	return wire.MessageID{LedgerID: p.ledger, EntryID: int64(entry), Partition: p.index, BatchIndex: -1}
}

// noMessage is the id of a duplicate, and of the last message when there is none.
func (p *place) noMessage() wire.MessageID {
	return wire.MessageID{LedgerID: -1, EntryID: -1, Partition: p.index, BatchIndex: -1}
}

// holds reports whether an id could be that of one of the partition's messages.
// Clients do not all fill in the partition, so that is not looked at.
func (p *place) holds(m *wire.MessageID) bool { return m.LedgerID == p.ledger && m.EntryID >= 0 }

// attach loads the partition of a name and calls join with it. It tries again
// while the partition is being unloaded, and for a moment while it seems to be
// another's, since the node that sent the client here may have had the news first.
func (s *session) attach(ctx context.Context, name string, u use, create bool, join func(place) error) error {
	address, err := catalog.ParseAddress(name)
	if err != nil {
		return err
	}
	if _, ok := txn.Partitions(address); ok {
		return refuse(wire.NotAllowedError, "%s only names the transaction coordinators, and has no messages", name)
	}
	resolve := s.resolve
	if create {
		resolve = s.resolveOrCreate
	}
	for began := time.Now(); ; {
		t, index, err := resolve(ctx, address, u)
		switch {
		case err != nil:
			return err
		case index < 0:
			return refuse(wire.NotAllowedError, "%s is partitioned; name a partition, such as %s", name, t.Address(0))
		}
		at := place{ledger: t.LedgerID(), index: t.Address(index).Partition}
		if at.Partition, err = s.server.gateway.Partition(ctx, t, index); err == nil {
			err = join(at)
		}
		if !isAny(err, slot.ErrNotOwner, managedlog.ErrClosed, subscription.ErrClosed, topic.ErrMoved, topic.ErrDeleted) {
			return err
		}
		if time.Since(began) >= s.server.timeouts.handover || pause(ctx, reloadPause) != nil {
			return fmt.Errorf("%s is not served here; look it up again: %w", name, err)
		}
	}
}

func propertiesOf(list []wire.KeyValue) map[string]string {
	if len(list) == 0 {
		return nil
	}
	properties := make(map[string]string, len(list))
	for _, p := range list {
		properties[p.Key] = p.Value
	}
	return properties
}

// checkSizes refuses names and properties that are too large to keep.
func checkSizes(names []string, properties ...[]wire.KeyValue) (err error) {
	for _, name := range names {
		if len(name) > maxNameBytes {
			err = errors.Join(err, refuse(wire.NotAllowedError, "a name has %d bytes, and the limit is %d", len(name), maxNameBytes))
		}
	}
	for _, list := range properties {
		size := 0
		for _, p := range list {
			size += len(p.Key) + len(p.Value)
		}
		if size > maxPropertyBytes {
			err = errors.Join(err, refuse(wire.NotAllowedError, "the properties have %d bytes, and the limit is %d", size, maxPropertyBytes))
		}
	}
	return err
}
