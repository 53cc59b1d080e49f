package txn

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// Lanes is how many coordinators anonymous transactions are spread over. It never changes.
	Lanes = 16
	// MaxAnonymousTimeout is the longest that an anonymous transaction may stay open.
	MaxAnonymousTimeout = 24 * time.Hour

	// enlistChunk keeps a call between gateways within its limit, though the participants have long names.
	enlistChunk = 64
)

// LaneTopic is the name whose partitions' slots are those of the lanes. No such topic is stored.
func LaneTopic() metadata.TopicName { return catalog.CoordinatorTopic() }

// Partitions reports whether an address is of LaneTopic or of a lane, and how many partitions it then has.
func Partitions(a catalog.Address) (n int32, ok bool) {
	if a.Partition < 0 {
		n = Lanes
	}
	return n, a.Name == LaneTopic() && a.Partition < Lanes
}

func (c *Coordinator) slotOfLane(lane uint64) id.Slot { return laneSlot(c.gateway, lane) }

func laneSlot(g *gateway.Gateway, lane uint64) id.Slot {
	return g.Slots().OfPartition(LaneTopic(), int32(lane%Lanes))
}

// Anonymous is the id of the transaction that has a serial number in a lane.
func Anonymous(lane, serial uint64) id.Txn {
	return id.Txn(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, lane), serial))
}

func laneOf(txn id.Txn) uint64 { return binary.BigEndian.Uint64(txn[:]) }

func anonymousKey(txn id.Txn) table.Key {
	return table.Transactions.With(anonymousPart, string(txn[:]))
}

// CheckLane says why there is no such lane, if there is not.
func CheckLane(lane uint64) error {
	if lane >= Lanes {
		return fmt.Errorf("%w: there are %d coordinators, and no number %d", ErrInvalid, Lanes, lane)
	}
	return nil
}

type beginRequest struct {
	Lane    uint64        `json:"lane"`
	Timeout time.Duration `json:"timeout"`
	Owner   Owner         `json:"owner,omitzero"`
}

// Begin opens an anonymous transaction that is by's, wherever its lane is coordinated, and returns
// its serial number. One whose answer is lost stays empty until it times out.
func (c *Coordinator) Begin(ctx context.Context, by Caller, lane uint64, timeout time.Duration) (serial uint64, err error) {
	if err := cmp.Or(CheckLane(lane), checkTimeout(timeout, MaxAnonymousTimeout)); err != nil {
		return 0, err
	}
	return forward(ctx, c, c.slotOfLane(lane), methodBegin, beginRequest{Lane: lane, Timeout: timeout, Owner: by.Owner}, c.begin)
}

func (c *Coordinator) begin(ctx context.Context, req beginRequest) (serial uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	unique, err := c.gateway.NewProducerID(ctx) // never 0, and never issued twice
	if err != nil {
		return 0, err
	}
	txn := Anonymous(req.Lane, uint64(unique))
	slot, key := c.locate(Ref{Txn: txn})
	return uint64(unique), c.run(ctx, slot, key, func(s *shard, _ *entry, _ id.Producer) (*table.Write, error) {
		open := state{Phase: Open, Txn: txn, Timeout: req.Timeout.Milliseconds(), Began: time.Now().UnixMilli(), Producer: nobody(), Last: nobody()}
		return s.store(&entry{key: key, owner: req.Owner}, open, nil)
	})
}

// Enlist adds participants to an open anonymous transaction, wherever that is coordinated.
func (c *Coordinator) Enlist(ctx context.Context, by Caller, txn id.Txn, members []Member) error {
	if txn == (id.Txn{}) { // which a Ref would take for a name
		return ErrNotFound
	}
	for {
		n := min(len(members), enlistChunk)
		req := enlistRequest{Ref: Ref{Txn: txn, By: by}, Add: true}
		for _, m := range members[:n] {
			req.Participants, req.Omitted = append(req.Participants, m.Participant), append(req.Omitted, m.Omitted)
		}
		_, err := forward(ctx, c, c.slotOfLane(laneOf(txn)), methodEnlist, req, c.enlist)
		if members = members[n:]; err != nil || len(members) == 0 {
			return err
		}
	}
}

type decideRequest struct {
	Txn     id.Txn         `json:"txn"`
	Outcome record.Outcome `json:"outcome"`
	By      Caller         `json:"by,omitzero"`
}

// Decide stores the outcome of an anonymous transaction, wherever that is coordinated,
// and waits a while for its participants to have it.
func (c *Coordinator) Decide(ctx context.Context, by Caller, txn id.Txn, outcome record.Outcome) error {
	_, err := forward(ctx, c, c.slotOfLane(laneOf(txn)), methodDecide, decideRequest{Txn: txn, Outcome: outcome, By: by}, c.decide)
	return err
}

func (c *Coordinator) decide(ctx context.Context, req decideRequest) (none struct{}, err error) {
	if req.Outcome != record.Commit && req.Outcome != record.Abort {
		return none, fmt.Errorf("%w: there is no outcome %d", ErrInvalid, req.Outcome)
	}
	var wait func(context.Context) error
	err = c.run(ctx, c.slotOfLane(laneOf(req.Txn)), anonymousKey(req.Txn), func(s *shard, e *entry, _ id.Producer) (w *table.Write, err error) {
		switch {
		case e == nil:
			return nil, ErrNotFound
		case !req.By.MayUse(e.owner):
			return nil, ErrNotOwner
		}
		next, err := e.decided(req.Outcome)
		if err == nil {
			w, err = s.store(e, next, nil)
		}
		wait = s.waiter(e)
		return w, err
	})
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	_ = wait(ctx) // the outcome stands, and whoever coordinates goes on telling it
	return none, nil
}
