package txn

import (
	"encoding/binary"
	"fmt"
	"math"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// The versions of a stored state. The second is only for one that has an owner,
// so a cluster without authentication can go back to a build that knows none.
const (
	ownerlessVersion = 1
	ownedVersion     = 2
)

// Phase is how far a transaction has come. The numbers never change.
type Phase uint8

// The phases.
const (
	Empty Phase = iota // the producer has begun none
	Open
	Ending
	Ended
)

// Producer is who may act under a transactional id.
type Producer struct {
	ID    id.Producer `json:"id"`
	Epoch int16       `json:"epoch"`
}

// nobody is no producer.
func nobody() Producer { return Producer{ID: -1, Epoch: -1} }

// state is what is stored of a transaction, beside its owner. Its size is fixed, so that
// a full table can still end it. Times are in Unix milliseconds.
type state struct {
	Phase   Phase
	Outcome record.Outcome // from Ending on
	Txn     id.Txn
	Timeout int64
	Began   int64
	Updated int64

	// The rest is of a named transaction.
	Producer Producer
	// Last is who the producer was before its epoch was last raised, if it may not
	// have heard of that and is still the same instance. Otherwise it is nobody.
	Last        Producer
	MarkerEpoch int16
	Forsaken    bool // from Ending on: it was aborted without its producer's word
}

func (s *state) encode(o Owner) []byte {
	b, _ := binary.Append([]byte{ownerlessVersion}, binary.BigEndian, s) // its size is fixed
	if o == (Owner{}) {
		return b
	}
	b[0] = ownedVersion
	return o.appendTo(b)
}

func newerError(version, newest byte) error {
	return fmt.Errorf("it has format version %d and this build reads up to %d: upgrade this node", version, newest)
}

func parseState(value []byte) (s state, o Owner, err error) {
	switch end := 1 + binary.Size(s); {
	case len(value) > 0 && value[0] > ownedVersion:
		return s, o, newerError(value[0], ownedVersion)
	case len(value) < end || value[end-1] > 1: // that is Forsaken
		return s, o, errMalformed
	case value[0] == ownedVersion:
		o, err = parseOwner(value[end:])
	case value[0] != ownerlessVersion || len(value) > end:
		err = errMalformed
	}
	_, _ = binary.Decode(value[1:], binary.BigEndian, &s) // the size is right
	if err != nil || s.Phase > Ended || s.Phase >= Ending && s.Outcome != record.Commit && s.Outcome != record.Abort {
		return state{}, Owner{}, errMalformed
	}
	return s, o, nil
}

// raised is the state at the producer's next epoch. When the epochs are used up
// that takes a spare id, which is negative if there is none at hand.
func (s state) raised(spare id.Producer) (state, error) {
	s.Last = s.Producer
	switch {
	case s.Producer.Epoch < math.MaxInt16-1: // the last is left for the marker
		s.Producer.Epoch++
	case spare < 0:
		return s, errNeedsProducer
	default:
		s.Producer = Producer{ID: spare}
	}
	return s, nil
}

// ending is the state once the outcome is chosen.
func (s state) ending(outcome record.Outcome) state {
	s.Phase, s.Outcome, s.MarkerEpoch, s.Forsaken = Ending, outcome, s.Producer.Epoch, false
	return s
}

// fencing is ending that also raises the epoch, so that nothing more of the
// transaction can pass for a part of the next.
func (s state) fencing(outcome record.Outcome, spare id.Producer) (state, error) {
	s = s.ending(outcome)
	s.MarkerEpoch++
	return s.raised(spare)
}

func (s *state) named() bool { return s.Producer != nobody() }

// forsaken is the state once a transaction is aborted without its client's word. Its
// producer is fenced until it starts again, or it would go on as if its next writes
// were a whole transaction.
func (s state) forsaken(spare id.Producer) (state, error) {
	if s.named() && s.Phase == Open {
		s, err := s.fencing(record.Abort, spare)
		s.Forsaken = true
		return s, err
	}
	return s.decided(record.Abort)
}

// checkProducer says why a producer may not act.
func (s *state) checkProducer(p Producer) error {
	switch {
	case p == s.Producer:
		return nil
	case p.ID != s.Producer.ID && (p.ID != s.Last.ID || p.ID < 0):
		return fmt.Errorf("%w: that is %d, not %d", ErrUnknownProducer, s.Producer.ID, p.ID)
	}
	return fmt.Errorf("%w: it has epoch %d, and the latest is %d", ErrFenced, p.Epoch, s.Producer.Epoch)
}

// initialised is the state once a producer has started: a new instance, or one that
// says who it was. If that is Ending, it must ask again when the transaction has ended.
func (s state) initialised(was Producer, spare id.Producer) (_ state, err error) {
	resumes := was != nobody()
	switch {
	case resumes && was != s.Producer && was != s.Last:
		return s, fmt.Errorf("%w: it was %d at epoch %d", ErrFenced, was.ID, was.Epoch)
	case s.Phase == Ending:
		return s, ErrConcurrent
	case s.Phase == Open && resumes && was != s.Producer:
		return s, fmt.Errorf("%w: a transaction is open at a later epoch", ErrFenced)
	case s.Phase == Open:
		s, err = s.fencing(record.Abort, spare)
	case resumes && was == s.Last:
		s.Phase = Empty
	default:
		s.Phase = Empty
		s, err = s.raised(spare)
	}
	if !resumes {
		s.Last = nobody()
	}
	return s, err
}

// ended is the state once a producer that keeps its epoch has asked for an outcome.
func (s state) ended(p Producer, outcome record.Outcome) (state, error) {
	if err := s.checkProducer(p); err != nil {
		return s, err
	}
	return s.decided(outcome)
}

// decided is the state once an outcome is asked for. Asking again changes nothing.
func (s state) decided(outcome record.Outcome) (state, error) {
	switch {
	case s.Phase == Open:
		return s.ending(outcome), nil
	case s.Phase == Empty:
		return s, fmt.Errorf("%w: none was begun", ErrState)
	case s.Outcome != outcome:
		return s, fmt.Errorf("%w: it has ended with %s", ErrState, s.Outcome)
	}
	return s, nil
}

// endedAndRaised is ended for a producer that takes a new epoch with each transaction.
// It may abort when none is open, since it cannot know whether its writes arrived.
func (s state) endedAndRaised(p Producer, outcome record.Outcome, spare id.Producer) (state, error) {
	if p == s.Last && p != nobody() && s.Phase >= Ending {
		if s.Forsaken && outcome == record.Commit {
			// Not ErrState, which is fatal to Kafka Streams: a fenced producer starts again.
			return s, fmt.Errorf("%w: its transaction timed out, or an operator aborted it", ErrFenced)
		}
		return s.decided(outcome)
	}
	switch err := s.checkProducer(p); {
	case err != nil:
		return s, err
	case s.Phase == Ending:
		return s, ErrConcurrent
	case s.Phase != Open && outcome == record.Commit:
		return s, fmt.Errorf("%w: none is open", ErrState)
	case s.Phase != Open:
		s.Txn = id.Txn{}
	}
	return s.fencing(outcome, spare)
}
