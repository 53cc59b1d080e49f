package txn

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/record"
	"sluice/internal/id"
)

const memberVersion = 1

// Member is a participant as a client named it.
type Member struct {
	Participant Participant `json:"participant"`
	// Omitted is how many bytes the client left off the start of the topic's full name.
	Omitted uint16 `json:"omitted,omitempty"`
}

// value is what is stored under its key.
func (m Member) value() []byte {
	if m.Omitted == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint16([]byte{memberVersion}, m.Omitted)
}

func parseMember(key string, value []byte) (m Member, err error) {
	switch {
	case len(value) == 0:
	case value[0] > memberVersion:
		return m, newerError(value[0], memberVersion)
	case value[0] != memberVersion || len(value) != 3:
		return m, errMalformed
	default:
		m.Omitted = binary.BigEndian.Uint16(value[1:])
	}
	m.Participant, err = parseParticipant(key)
	return m, err
}

// Names returns a member's topic, or nil if that is deleted, the client's name
// for its partition, and its subscription if it is one.
func (m Member) Names(topics *catalog.Catalog) (t *catalog.Topic, partition, subscription string) {
	if t = topics.ByID(m.Participant.log.Topic); t == nil {
		return nil, "", ""
	}
	full := t.Address(m.Participant.log.Partition).String()
	return t, full[min(int(m.Omitted), len(full)):], m.Participant.name
}

// IsSubscription tells a subscription from a log.
func (m Member) IsSubscription() bool { return m.Participant.kind == subscriptionKind }

// Status is what is durable of an anonymous transaction.
type Status struct {
	Phase   Phase          `json:"phase"`
	Outcome record.Outcome `json:"outcome"` // from Ending on
	Began   time.Time      `json:"began"`
	Timeout time.Duration  `json:"timeout"`
	Owner   Owner          `json:"owner,omitzero"`
	Members []Member       `json:"members,omitempty"` // until it has ended
}

// Inspect returns the status of an anonymous transaction, wherever that is
// coordinated, or ErrNotFound. Its caller decides who may see what of it.
func Inspect(ctx context.Context, g *gateway.Gateway, peers *client.Client, txn id.Txn) (status Status, err error) {
	err = peers.Forward(ctx, client.Call{
		Slot: laneSlot(g, laneOf(txn)), Service: service, Method: methodInspect, Request: txn, Reply: &status,
		Local: func(ctx context.Context) (err error) {
			status, err = readStatus(ctx, g, txn)
			return orUnavailable(err)
		},
	})
	return status, err
}

func (c *Coordinator) inspect(ctx context.Context, txn id.Txn) (Status, error) {
	return readStatus(ctx, c.gateway, txn)
}

func readStatus(ctx context.Context, g *gateway.Gateway, txn id.Txn) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	t, err := g.Table(ctx, laneSlot(g, laneOf(txn)))
	if err == nil {
		err = t.Confirm(ctx)
	}
	if err != nil {
		return Status{}, err
	}
	value, ok := t.Get(anonymousKey(txn))
	if !ok {
		return Status{}, ErrNotFound
	}
	s, owner, err := parseState(value)
	if err != nil {
		return Status{}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	status := Status{Phase: s.Phase, Outcome: s.Outcome, Began: time.UnixMilli(s.Began), Timeout: time.Duration(s.Timeout) * time.Millisecond, Owner: owner}
	for key, value := range t.Scan(participantsKey(txn)) {
		parts := key.Parts()
		m, err := parseMember(parts[len(parts)-1], value)
		if err != nil {
			return Status{}, fmt.Errorf("%w: %w", errUnreadable, err)
		}
		status.Members = append(status.Members, m)
	}
	return status, nil
}
