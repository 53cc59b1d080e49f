package client

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/gateway/quota"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

const (
	reportMethod rpc.Method = 1
	// maxNoteBytes is more than a note with the longest names takes.
	maxNoteBytes  = 2 << 10
	reportTimeout = time.Second
)

func quotaService() rpc.Service {
	return rpc.Service{Name: "quota", Oldest: 1, Newest: 1, Errors: []error{ErrUnavailable, ErrInvalid}, Unavailable: ErrUnavailable, Busy: ErrUnavailable}
}

// report is what a gateway has used of the quotas that span the cluster.
type report struct {
	From  id.Node      `json:"from"`
	Notes []quota.Note `json:"notes"`
}

func (c *Client) registerQuotas(server *rpc.Server) {
	hear := func(_ context.Context, head []byte) (rpc.Response, error) {
		var r report
		if err := json.Unmarshal(head, &r); err != nil {
			return rpc.Response{}, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		c.gateway.Quotas().Hear(r.From, r.Notes)
		return rpc.Response{Body: [][]byte{[]byte("{}")}}, nil
	}
	server.Register(quotaService(), rpc.Handlers{Ping: func([]byte) error { return nil }, Calls: map[rpc.Method]rpc.CallHandler{reportMethod: hear}})
}

// shareQuotas sends this gateway's reports to every other. One that is slow to take them
// gets them late, or loses the oldest, and holds up nobody else's.
func (c *Client) shareQuotas(ctx context.Context) {
	tick := time.NewTicker(quota.ReportInterval)
	defer tick.Stop()
	var senders sync.WaitGroup
	defer senders.Wait()
	outboxes := map[id.Node]*reportBox{}
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		notes, slots := c.gateway.Quotas().Report(), c.gateway.Slots()
		if len(notes) == 0 && len(outboxes) == 0 {
			continue
		}
		kept := map[id.Node]*reportBox{}
		for _, g := range slots.Gateways() {
			box := outboxes[g.Node]
			if g.Node == slots.Self().Node || len(notes) == 0 && box.empty() {
				continue
			}
			if box == nil {
				box = new(reportBox)
			}
			if kept[g.Node] = box; box.put(notes) {
				senders.Go(func() { box.sent(c.tell(ctx, g, box.take())) })
			}
		}
		outboxes = kept
	}
}

// tell returns the notes that it could not even begin to send, as while a connection is being made.
func (c *Client) tell(ctx context.Context, g metadata.Gateway, notes []quota.Note) (unsent []quota.Note) {
	peer, err := c.peer(g, quotaService())
	if err != nil {
		return notes
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	for some := range slices.Chunk(notes, rpc.MaxHeadBytes/maxNoteBytes) {
		head, err := json.Marshal(report{From: c.gateway.Slots().Self().Node, Notes: some})
		if err == nil {
			err = exchange(ctx, peer, g.Node, reportMethod, head, new(struct{}))
		}
		if err != nil {
			c.logger.Debug("cannot tell a gateway what was used of the quotas", "node", g.Node, "error", err)
			break
		}
	}
	return nil
}

// reportBox holds the notes for one gateway, which one goroutine at a time sends.
type reportBox struct {
	mu      sync.Mutex
	notes   []quota.Note
	since   time.Time // the oldest was put
	sending bool
}

func (b *reportBox) empty() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.sending && len(b.notes) == 0
}

// put reports whether the caller is to send.
func (b *reportBox) put(notes []quota.Note) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.since) > reportTimeout { // charged all at once, old traffic would stop the new
		b.notes, b.since = nil, time.Now()
	}
	b.notes = append(b.notes, notes...)
	if b.sending || len(b.notes) == 0 {
		return false
	}
	b.sending = true
	return true
}

func (b *reportBox) take() []quota.Note {
	b.mu.Lock()
	defer b.mu.Unlock()
	notes := b.notes
	b.notes = nil
	return notes
}

func (b *reportBox) sent(unsent []quota.Note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.notes, b.sending = append(unsent, b.notes...), false; len(unsent) == 0 {
		b.since = time.Now()
	}
}
