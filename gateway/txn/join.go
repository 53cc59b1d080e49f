package txn

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
)

const (
	// joinChunk keeps a call between gateways within its limit.
	joinChunk = 1024
	// maxCancels bounds what a ticket remembers. One that has seen more fails.
	maxCancels = 1 << 12
)

// Ref is a client's word for its transaction: a Name and a Producer, or else Txn.
type Ref struct {
	Name     Name     `json:"name,omitzero"`
	Producer Producer `json:"producer,omitzero"`
	Txn      id.Txn   `json:"txn,omitzero"`
	// By is who asks, with Txn.
	By Caller `json:"by,omitzero"`
}

func (c *Coordinator) locate(ref Ref) (id.Slot, table.Key) {
	if ref.Txn != (id.Txn{}) {
		return c.slotOfLane(laneOf(ref.Txn)), anonymousKey(ref.Txn)
	}
	return c.gateway.Slots().OfKey(ref.Name.Namespace, ref.Name.ID), ref.Name.key()
}

// Joining asks to let participants take part in a transaction.
type Joining struct {
	Ref Ref
	// Participants must be loaded on this gateway: one that is not has yet to fence its last owner.
	Participants []Participant
	// Add adds those that the client has not, and begins a named transaction if need be.
	Add bool
	// Admit lets one of them take the transaction's writes. No outcome reaches any
	// participant on this gateway meanwhile, so it must not block.
	Admit func(i int, txn id.Txn) error
}

// Join asks the transaction's coordinator, wherever that is, and admits each
// participant that is sure to be told the outcome later. It returns an error for each.
func (c *Coordinator) Join(ctx context.Context, j Joining) []error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	slot, _ := c.locate(j.Ref)
	errs := make([]error, 0, len(j.Participants))
	for chunk := range slices.Chunk(j.Participants, joinChunk) {
		tickets := c.gate.enter(chunk)
		rep, err := forward(ctx, c, slot, methodEnlist, enlistRequest{Ref: j.Ref, Participants: chunk, Add: j.Add}, c.enlist)
		for i, p := range chunk {
			errs = append(errs, c.gate.leave(p, &tickets[i], func(ended func(id.Txn) bool) error {
				switch {
				case err != nil:
					return err
				case slices.Contains(rep.Missing, i):
					return ErrNotEnlisted
				case ended(rep.Txn):
					return ErrEnded
				}
				return j.Admit(len(errs), rep.Txn)
			}))
		}
	}
	return errs
}

// gate keeps a participant from being admitted to a transaction whose outcome
// overtook the coordinator's word that it was open.
type gate struct {
	mu      sync.Mutex
	joining map[Participant][]*ticket // by mu, as are the tickets
}

// ticket is the transactions that ended in a participant while it was joining one.
type ticket struct{ ended []id.Txn }

func (g *gate) enter(participants []Participant) []ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	tickets := make([]ticket, len(participants))
	for i, p := range participants {
		g.joining[p] = append(g.joining[p], &tickets[i])
	}
	return tickets
}

// leave calls admit with mu held: that is what orders it against cancel.
func (g *gate) leave(p Participant, t *ticket, admit func(ended func(id.Txn) bool) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.joining[p] = slices.DeleteFunc(g.joining[p], func(other *ticket) bool { return other == t }); len(g.joining[p]) == 0 {
		delete(g.joining, p)
	}
	if len(t.ended) == maxCancels {
		return ErrConcurrent
	}
	return admit(func(txn id.Txn) bool { return slices.Contains(t.ended, txn) })
}

func (g *gate) cancel(p Participant, txn id.Txn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range g.joining[p] {
		if len(t.ended) < maxCancels {
			t.ended = append(t.ended, txn)
		}
	}
}

type enlistRequest struct {
	Ref          Ref           `json:"ref"`
	Participants []Participant `json:"participants"`
	Add          bool          `json:"add,omitempty"`
	// Omitted is empty, or has each participant's Member.Omitted.
	Omitted []uint16 `json:"omitted,omitempty"`

	connected time.Time // see Add
}

func (r *enlistRequest) member(i int) Member {
	m := Member{Participant: r.Participants[i]}
	if i < len(r.Omitted) {
		m.Omitted = r.Omitted[i]
	}
	return m
}

type enlistReply struct {
	Txn id.Txn `json:"txn"`
	// Missing has the positions of the participants that are not in it.
	Missing []int `json:"missing,omitempty"`
}

// Add adds participants to a transaction that is coordinated here, and begins a named
// one if need be. connected is when the client's connection was made.
func (c *Coordinator) Add(ctx context.Context, ref Ref, participants []Participant, connected time.Time) error {
	_, err := c.enlist(ctx, enlistRequest{Ref: ref, Participants: participants, Add: true, connected: connected})
	return err
}

func (c *Coordinator) enlist(ctx context.Context, req enlistRequest) (rep enlistReply, err error) {
	for _, p := range req.Participants {
		if len(p.name) > maxNameBytes { // the call that tells it the outcome must fit between gateways
			return rep, fmt.Errorf("%w: a participant's name has %d bytes, of at most %d", ErrInvalid, len(p.name), maxNameBytes)
		}
	}
	slot, key := c.locate(req.Ref)
	err = c.run(ctx, slot, key, func(s *shard, e *entry, _ id.Producer) (*table.Write, error) {
		next, err := opened(e, req, slot)
		if err != nil {
			return nil, err
		}
		rep = enlistReply{Txn: next.Txn}
		var added []Member
		seen := map[Participant]bool{}
		for i, p := range req.Participants {
			switch _, has := e.participants[p]; {
			case has || seen[p]:
			case req.Add:
				added, seen[p] = append(added, req.member(i)), true
			default:
				rep.Missing = append(rep.Missing, i)
			}
		}
		if next.Phase != Open {
			return nil, nil
		}
		// Only an earlier transaction at this epoch can have left a request on its way.
		suspects := e.Phase == Ended || e.Phase == Open && !e.suspectBefore.IsZero()
		if e.Phase != Open {
			e.suspectBefore = time.Time{}
		}
		if suspects && req.connected.After(e.suspectBefore) {
			e.suspectBefore = req.connected
		}
		return s.store(e, next, added)
	})
	return rep, err
}

// opened is an entry's state once it has been asked to take participants.
func opened(e *entry, req enlistRequest, slot id.Slot) (state, error) {
	switch anonymous := req.Ref.Txn != (id.Txn{}); {
	case e == nil && anonymous:
		return state{}, ErrNotFound
	case e == nil:
		return state{}, fmt.Errorf("%w: that is unknown, or has expired", ErrUnknownProducer)
	case anonymous && !req.Ref.By.MayUse(e.owner):
		return state{}, ErrNotOwner
	case anonymous && e.Phase != Open:
		return state{}, fmt.Errorf("%w: it has ended with %s", ErrState, e.Outcome)
	case anonymous:
		return e.state, nil
	}
	next := e.state
	switch err := e.checkProducer(req.Ref.Producer); {
	case err != nil:
		return next, err
	case e.Phase == Ending:
		return next, ErrConcurrent
	case e.Phase != Open && req.Add:
		next.Phase, next.Outcome, next.Txn, next.Began = Open, 0, newNamedID(slot), time.Now().UnixMilli()
	}
	return next, nil
}
