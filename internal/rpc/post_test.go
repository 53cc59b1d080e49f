package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"sluice/internal/buffers"
)

func TestPostsArriveWholeAndInOrderThroughBackPressure(t *testing.T) {
	data := make([]byte, 3*stride)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := []int{0, 1, 511, 1000, directBytes - 1, directBytes, 3, readAhead + 1, 300_000, 40}
	body := func(i int) []byte {
		if i == 100 {
			return data
		}
		return data[i:][:sizes[i%len(sizes)]]
	}
	next, offers := 0, 0
	c := connect(t, serve(t, handlers(func(head []byte, b *buffers.Buffer, done func(error)) error {
		if offers++; offers%50 < 2 {
			return fmt.Errorf("for now: %w", errFull)
		}
		if got := int(binary.LittleEndian.Uint32(head)); got != next || !bytes.Equal(b.B, body(next)) {
			t.Errorf("post %d of %d bytes came in place of post %d", got, len(b.B), next)
		}
		next++
		go done(nil)
		return nil
	}, nil)), ClientConfig{})

	var outcomes []<-chan error
	for i := range 500 {
		outcomes = append(outcomes, post(t, c, binary.LittleEndian.AppendUint32(nil, uint32(i)), body(i)))
	}
	for i, outcome := range outcomes {
		if err := await(t, outcome); err != nil {
			t.Fatalf("post %d: %v", i, err)
		}
	}
}

func TestClientRefusesPostsBeyondItsBound(t *testing.T) {
	hold, held := holding()
	c := connect(t, serve(t, handlers(hold, nil)), ClientConfig{QueueBytes: 10_000})
	// Alone, a post may exceed the bound, or it could never be sent.
	first := post(t, c, nil, make([]byte, 20_000))
	err := c.Post(testMethod, nil, buffers.Get(0), func(error) { t.Error("a refused post was answered") })
	if !errors.Is(err, errFull) {
		t.Fatalf("got %v, want a full queue", err)
	}
	await(t, held)(nil)
	if err := await(t, first); err != nil {
		t.Fatal(err)
	}
	post(t, c, nil, make([]byte, 4000))
	post(t, c, nil, make([]byte, 4000))
}

func TestServerHoldsPostsBackAtItsBound(t *testing.T) {
	const size, room, posts = 1000, 3, 40
	hold, held := holding()
	var inFlight atomic.Int32
	addr := serveBounded(t, room*(size+frameCost), handlers(func(head []byte, b *buffers.Buffer, done func(error)) error {
		if n := inFlight.Add(1); n > room {
			t.Errorf("%d posts are in flight", n)
		}
		return hold(head, b, done)
	}, nil))
	clients := []*Client{connect(t, addr, ClientConfig{}), connect(t, addr, ClientConfig{})}
	var outcomes []<-chan error
	for i := range posts {
		outcomes = append(outcomes, post(t, clients[i%2], nil, make([]byte, size)))
	}
	for left := posts; left > 0; left-- {
		eventually(t, "a full server", func() bool { return len(held) >= min(room, left) })
		inFlight.Add(-1)
		await(t, held)(nil)
	}
	for _, outcome := range outcomes {
		if err := await(t, outcome); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCloseFailsWhatIsPending(t *testing.T) {
	hold, held := holding()
	c := connect(t, serve(t, handlers(hold, nil)), ClientConfig{})
	outcome := post(t, c, nil, nil)
	done := await(t, held)
	c.Close()
	if len(outcome) != 1 || !errors.Is(<-outcome, errDown) {
		t.Error("Close returned before it had failed the post")
	}
	if err := c.Post(testMethod, nil, buffers.Get(0), nil); !errors.Is(err, errDown) {
		t.Errorf("a post after Close: %v", err)
	}
	done(nil) // a late answer has nowhere to go
}

func TestPostAllocatesNothingAtEitherEnd(t *testing.T) {
	c := connect(t, serve(t, handlers(acceptPost, nil)), ClientConfig{})
	const burst = 100
	outcomes := make(chan error, burst)
	done := func(err error) { outcomes <- err }
	body := buffers.Get(1000)
	allocs := testing.AllocsPerRun(50, func() {
		for range burst {
			var head [40]byte
			if err := c.Post(testMethod, head[:], body, done); err != nil {
				t.Fatal(err)
			}
		}
		for range burst {
			if err := <-outcomes; err != nil {
				t.Fatal(err)
			}
		}
	})
	// Under the race detector a pool drops a quarter of its buffers, of two allocations each.
	if perPost := allocs / burst; perPost > 0.8 {
		t.Errorf("%.2f allocations for each post", perPost)
	}
}
