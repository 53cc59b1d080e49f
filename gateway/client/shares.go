package client

import (
	"context"

	"sluice/gateway/subscription"
	"sluice/internal/id"
)

const (
	// Unstarted leaves a share's start to its first reader.
	Unstarted = subscription.Unstarted
	// MaxShareName is in bytes.
	MaxShareName = subscription.MaxNameBytes
)

// Share names one generation of a [subscription.Share].
type Share struct {
	Name       string
	Generation int64
}

func (s Share) at(start id.Offset) request {
	return request{Name: s.Name, N: s.Generation, Target: Target{Offset: &start}}
}

// MakeShare makes a share unless it is there. Its start may be Unstarted.
func (c *Client) MakeShare(ctx context.Context, ref Ref, s Share, start id.Offset) error {
	return c.do(ctx, ref, methodMakeShare, s.at(start))
}

// MoveShare makes a share or moves it, within the partition's bounds.
func (c *Client) MoveShare(ctx context.Context, ref Ref, s Share, start id.Offset) error {
	return c.do(ctx, ref, methodMoveShare, s.at(start))
}

// DeleteShare deletes a share of that generation or an earlier one, if there is one.
func (c *Client) DeleteShare(ctx context.Context, ref Ref, s Share) error {
	return c.do(ctx, ref, methodDeleteShare, request{Name: s.Name, N: s.Generation})
}

// ShareProgress says how far a share has durably come, or returns subscription.ErrNotFound.
func (c *Client) ShareProgress(ctx context.Context, ref Ref, s Share) (start id.Offset, lag int64, err error) {
	rep, err := c.call(ctx, ref, methodShareProgress, request{Name: s.Name, N: s.Generation})
	return rep.Offset, rep.Lag, err
}

func (j *job) shareStart() id.Offset {
	if j.Target.Offset == nil {
		return Unstarted
	}
	return *j.Target.Offset
}

func (j *job) makeShare(ctx context.Context) error {
	return j.partition.Subscriptions().MakeShare(ctx, j.Name, j.N, j.shareStart())
}

func (j *job) moveShare(ctx context.Context) error {
	return j.partition.Subscriptions().MoveShare(ctx, j.Name, j.N, j.shareStart())
}

func (j *job) deleteShare(ctx context.Context) error {
	return j.partition.Subscriptions().DeleteShare(ctx, j.Name, j.N)
}

func (j *job) shareProgress(ctx context.Context) error {
	share, err := j.partition.Subscriptions().Share(j.Name)
	if err != nil {
		return err
	}
	p := share.Progress()
	if p.Generation != j.N {
		return subscription.ErrNotFound
	}
	j.reply.Offset, j.reply.Lag = p.Start, p.Lag
	return share.Save(ctx)
}
