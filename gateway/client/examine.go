package client

import (
	"context"

	"sluice/gateway/topic"
)

// PeekBack returns a partition's nth message, from 0, counting back from its last.
func (c *Client) PeekBack(ctx context.Context, ref Ref, n int64) (Message, error) {
	rep, err := c.call(ctx, ref, methodPeekBack, request{N: n})
	return rep.Message, err
}

func (j *job) peekBack(ctx context.Context) (err error) {
	j.reply.Message, err = j.partition.PeekBack(ctx, j.N, j.gateway.Converter().Pulsar())
	return err
}

// Tally reads a subscription's backlog from a target on, and counts it.
func (c *Client) Tally(ctx context.Context, ref Ref, name string, from Target) (topic.Tally, error) {
	rep, err := c.call(ctx, ref, methodTally, request{Name: name, Target: from})
	return rep.Tally, err
}

func (j *job) tally(ctx context.Context) error {
	s, err := j.subscription()
	if err != nil {
		return err
	}
	from, err := j.target(ctx)
	if err == nil {
		j.reply.Tally, err = j.partition.Tally(ctx, s, from)
	}
	return err
}

// BytesFrom estimates what a partition stores from a target on.
func (c *Client) BytesFrom(ctx context.Context, ref Ref, from Target) (int64, error) {
	rep, err := c.call(ctx, ref, methodBytesFrom, request{Target: from})
	return rep.Bytes, err
}

func (j *job) bytesFrom(ctx context.Context) error {
	from, err := j.target(ctx)
	if err == nil {
		j.reply.Bytes = j.partition.BytesFrom(from)
	}
	return err
}
