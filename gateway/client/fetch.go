package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// maxReads keeps within the calls that one connection may have, and maxWaits leaves room for those that do not wait.
	maxReads, maxWaits = 768, 512
	maxFetchBytes      = 8 << 20
	// maxFetchBatches bounds what the headers of tiny batches add to a reply.
	maxFetchBatches = 16 << 10
	maxFetchWait    = callTimeout / 2
	// crowdedWait is the longest that a fetch waits if it finds no place among those that do.
	crowdedWait = 250 * time.Millisecond
)

// Fetch says what to read of a partition.
type Fetch struct {
	From     id.Offset `json:"from"`
	MaxBytes int       `json:"maxBytes"`
	// Wait is how long to wait, at most, for the stable offset to pass From.
	Wait time.Duration `json:"wait,omitempty"`
}

type fetchRequest struct {
	Log id.Log `json:"log"`
	Fetch
}

// bounds is the head of a fetch's answer. Its body is the batches, packed.
type bounds struct {
	Start  id.Offset `json:"start"`
	Stable id.Offset `json:"stable"`
	End    id.Offset `json:"end"`
}

// Fetch returns stored batches, from the one that holds an offset or the first after it. They
// end by the stable offset, markers are among them, and the aborted ones say so. With none, the
// offset is outside the log's bounds, or there is no batch from it to the stable offset.
// The caller releases them. The bounds may be those of an owner that was just deposed.
func (c *Client) Fetch(ctx context.Context, ref Ref, f Fetch) (got managedlog.Batches, err error) {
	if ref.Topic.Name.Volatile {
		return got, ErrVolatile
	}
	req := fetchRequest{id.Log{Topic: ref.Topic.ID, Partition: ref.Partition}, f}
	req.Wait = min(req.Wait, maxFetchWait)
	err = c.retry(ctx, func(ctx context.Context) error {
		owner, err := c.ownerOf(ctx, ref)
		switch {
		case err != nil:
		case owner.Node == c.gateway.Slots().Self().Node:
			got, err = c.fetch(ctx, req)
		default:
			got, err = c.fetchFrom(ctx, owner, req)
		}
		return err
	})
	return got, err
}

// Records lends use a reader of a fetched batch's records, with a chunked message whole at
// its last chunk. start is the log's, as the fetch gave it. use must not block.
func (c *Client) Records(ctx context.Context, ref Ref, start id.Offset, b record.Batch, use func(*record.Reader)) error {
	return c.gateway.Converter().Records(ctx, &source{c, ref, start, b.End()}, b, use)
}

// source is a partition as a search for chunks sees it.
type source struct {
	client     *Client
	ref        Ref
	start, end id.Offset
}

func (s *source) Bounds() (start, end id.Offset) { return s.start, s.end }

func (s *source) Read(ctx context.Context, from id.Offset, maxBytes int) (managedlog.Batches, error) {
	got, err := s.client.Fetch(ctx, s.ref, Fetch{From: from, MaxBytes: maxBytes})
	if s.start = max(s.start, got.Start); err == nil && from < got.Start {
		got.Release()
		return got, managedlog.ErrOutOfRange
	}
	return got, err
}

func (c *Client) fetchFrom(ctx context.Context, owner metadata.Gateway, req fetchRequest) (managedlog.Batches, error) {
	var pause time.Duration
	if req.Wait > 0 {
		select {
		case c.waits <- struct{}{}:
			defer func() { <-c.waits }()
		default:
			pause, req.Wait = min(req.Wait, crowdedWait), 0
		}
	}
	var at bounds
	body, err := c.ask(ctx, owner, methodFetch, req, &at)
	if err != nil {
		return managedlog.Batches{}, err
	}
	var got managedlog.Batches
	if body != nil {
		if got, err = managedlog.Unpack(body); err != nil {
			body.Release()
			return got, fmt.Errorf("%w: reading the reply of node %d: %w", ErrUnavailable, owner.Node, err)
		}
	} else if req.From == at.Stable {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	got.Start, got.Stable, got.End = at.Start, at.Stable, at.End
	return got, nil
}

// fetch runs on the owner.
func (c *Client) fetch(ctx context.Context, req fetchRequest) (managedlog.Batches, error) {
	log, err := c.readyLog(ctx, req.Log)
	if err != nil {
		return managedlog.Batches{}, err
	}
	if req.Wait > 0 {
		awaitStable(ctx, log, req.From, min(req.Wait, maxFetchWait))
	}
	got, err := log.Read(ctx, req.From, min(req.MaxBytes, maxFetchBytes))
	if err != nil && !errors.Is(err, managedlog.ErrOutOfRange) {
		got.Release()
		return managedlog.Batches{}, passing(err)
	}
	for i, b := range got.List {
		if b.End() > got.Stable || i >= maxFetchBatches {
			got.List, got.Bytes = got.List[:min(i, len(got.List))], got.Bytes-len(b.Payload)
		}
	}
	return got, nil
}

func awaitStable(ctx context.Context, log *managedlog.Log, from id.Offset, wait time.Duration) {
	moved, over := make(chan struct{}, 1), time.After(wait)
	log.Watch(moved)
	defer log.Unwatch(moved)
	for log.Stable() <= from && log.Context().Err() == nil {
		select {
		case <-moved:
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}
