package txn

import (
	"errors"
	"math"
	"strings"
	"testing"

	"sluice/gateway/offsets"
	"sluice/gateway/record"
	"sluice/internal/id"
)

func TestProducerGetsANewIDWhenItsEpochsAreUsedUp(t *testing.T) {
	last := Producer{ID: 7, Epoch: math.MaxInt16 - 1}
	open := state{Phase: Open, Producer: last, Last: nobody()}
	if _, err := open.endedAndRaised(last, record.Commit, -1); !errors.Is(err, errNeedsProducer) {
		t.Fatalf("with no spare id: %v", err)
	}
	next, err := open.endedAndRaised(last, record.Commit, 8)
	if err != nil || next.Producer != (Producer{ID: 8}) || next.MarkerEpoch != math.MaxInt16 {
		t.Fatalf("got %+v, %v", next, err)
	}
	next.Phase = Ended
	if again, err := next.endedAndRaised(last, record.Commit, 9); err != nil || again != next {
		t.Errorf("a repeated request got %+v, %v", again, err)
	}
	if err := next.checkProducer(last); !errors.Is(err, ErrFenced) {
		t.Errorf("a late write got %v", err)
	}
	if again, err := next.initialised(last, 9); err != nil || again.Producer != next.Producer {
		t.Errorf("starting again as it was got %+v, %v", again, err)
	}
	if fresh, err := (state{Producer: last, Last: nobody()}).initialised(nobody(), 9); err != nil || fresh.Producer != (Producer{ID: 9}) {
		t.Errorf("a new instance got %+v, %v", fresh, err)
	}
}

func TestProducerThatWasReplacedCannotStartAgainWhileItIsBeingAborted(t *testing.T) {
	old := Producer{ID: 7, Epoch: 3}
	s, err := state{Phase: Open, Producer: old, Last: nobody()}.initialised(nobody(), -1)
	if err != nil || s.Phase != Ending || s.Outcome != record.Abort {
		t.Fatalf("got %+v, %v", s, err)
	}
	s.Phase = Ended
	if _, err := s.initialised(old, -1); !errors.Is(err, ErrFenced) {
		t.Errorf("got %v", err)
	}
	if _, err := s.endedAndRaised(old, record.Abort, -1); !errors.Is(err, ErrFenced) {
		t.Errorf("its abort got %v", err)
	}
}

func TestCommitAfterATimeoutIsFencedAndAfterItsOwnAbortIsInvalid(t *testing.T) {
	p := Producer{ID: 7, Epoch: 3}
	timedOut, _ := state{Phase: Open, Producer: p, Last: nobody()}.forsaken(-1)
	for _, timedOut.Phase = range []Phase{Ending, Ended} {
		stored, _, _ := parseState(timedOut.encode(Owner{}))
		if _, err := stored.endedAndRaised(p, record.Commit, -1); !errors.Is(err, ErrFenced) {
			t.Errorf("its commit got %v", err)
		}
		if next, err := stored.endedAndRaised(p, record.Abort, -1); err != nil || next.Producer.Epoch != 4 {
			t.Errorf("its abort got %+v, %v", next, err)
		}
	}

	timedOut.Phase, p = Open, timedOut.Producer
	aborted, _ := timedOut.endedAndRaised(p, record.Abort, -1)
	if _, err := aborted.endedAndRaised(p, record.Commit, -1); !errors.Is(err, ErrState) {
		t.Errorf("a commit of the next, which it aborted itself, got %v", err)
	}
}

func TestNewerStateIsRefusedByName(t *testing.T) {
	value := new(state).encode(Owner{Name: "alice"})
	value[0]++
	if _, _, err := parseState(value); err == nil || !strings.Contains(err.Error(), "format version 3") {
		t.Errorf("got %v", err)
	}
	if _, err := parseMember("", []byte{2}); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a participant got %v", err)
	}
}

func FuzzState(f *testing.F) {
	f.Add((&state{Phase: Ending, Outcome: record.Commit, Txn: id.Txn{1}, Producer: Producer{1, 2}, Last: nobody()}).encode(Owner{}))
	f.Add(new(state).encode(Owner{Name: "alice", Tenant: "acme"}))
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = parseMember(Log(id.Log{}).encode(), value)
		if s, o, err := parseState(value); err == nil && string(s.encode(o)) != string(value) {
			t.Errorf("%x came back as %x", value, s.encode(o))
		}
	})
}

func FuzzParticipantAndName(f *testing.F) {
	for _, p := range []Participant{Log(id.Log{Partition: 3}), Group(offsets.Group{Name: "\xff"}), Subscription(id.Log{Topic: id.Topic{1}}, "s")} {
		f.Add(p.encode())
	}
	f.Add(string(Name{ID: "\xff"}.key()))
	f.Fuzz(func(t *testing.T, key string) {
		if p, err := parseParticipant(key); err == nil {
			var again Participant
			if text, _ := p.MarshalText(); again.UnmarshalText(text) != nil || again != p {
				t.Errorf("%+v came back as %+v", p, again)
			}
		}
		var again Name
		if text, _ := (Name{ID: key}).MarshalText(); again.UnmarshalText(text) != nil || again.ID != key {
			t.Errorf("%q came back as %+v", key, again)
		}
		_, _ = again.UnmarshalText([]byte(key)), new(Participant).UnmarshalText([]byte(key))
	})
}
