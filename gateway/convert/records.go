package convert

import (
	"context"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
)

// Source is a log in which the chunks of a message can be looked for.
type Source interface {
	Bounds() (start, end id.Offset)
	Read(ctx context.Context, from id.Offset, maxBytes int) (managedlog.Batches, error)
}

// Records lends use a reader of a batch's records. It reads the log only for a chunked
// message, which is whole at its last chunk. use must not block.
func (c *Converter) Records(ctx context.Context, log Source, b record.Batch, use func(*record.Reader)) error {
	var m record.PulsarMessage
	if b.Format != record.Pulsar || m.Open(b.Payload) != nil || m.EarlyChunk() || !joinable(&m) {
		r, err := record.Read(b)
		if err != nil {
			return err
		}
		defer r.Close()
		use(r)
		return nil
	}
	select {
	case c.joining <- struct{}{}:
		defer func() { <-c.joining }()
	case <-ctx.Done():
		return ctx.Err()
	}
	joined, err := join(ctx, log, b.Base, &m)
	if err != nil {
		return err
	}
	var body []byte
	if joined != nil {
		defer joined.Release()
		body = joined.B
	}
	r := record.ReadJoined(b, body)
	defer r.Close()
	use(r)
	return nil
}
