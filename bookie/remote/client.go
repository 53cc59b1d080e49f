package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/bookie/protocol"
	"sluice/internal/id"
	"sluice/internal/rpc"
)

// Config configures a Client.
type Config struct {
	Addr    string
	Cluster id.Cluster
	// TLS is nil in a cluster without it.
	TLS *tls.Config
	// Bookie is the bookie that should answer at Addr.
	Bookie id.Bookie
	// QueueBytes bounds the adds that are queued or unacknowledged; beyond it
	// Add fails with ErrBusy. The default is 256 MiB.
	QueueBytes int64
	// Timeout fails all that is pending on a connection that has made no
	// progress for so long. The default is 5 s.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Client is a bookie across the network, shared by all ledgers.
type Client struct {
	addr        string
	adds, reads *rpc.Client
}

var _ protocol.Bookie = (*Client)(nil)

// Dial returns a client at once. It connects, and reconnects, in the background.
func Dial(cfg Config) *Client {
	conn := rpc.ClientConfig{
		Addr: cfg.Addr, Cluster: cfg.Cluster, TLS: cfg.TLS, Service: service(), Ping: put64(nil, cfg.Bookie),
		QueueBytes: cfg.QueueBytes, Timeout: cfg.Timeout, Logger: cfg.Logger,
	}
	c := &Client{addr: cfg.Addr, adds: rpc.Dial(conn)}
	conn.Logger = nil // one report of an outage is enough
	c.reads = rpc.Dial(conn)
	return c
}

// Add queues an entry, as protocol.Bookie describes. While there is no
// connection it fails at once with ErrUnavailable.
func (c *Client) Add(add protocol.Add, done func(error)) error {
	if add.Data == nil || len(add.Data.B) > protocol.MaxEntryBytes {
		return fmt.Errorf("%w: entry %d of ledger %d has no data, or more than %d bytes",
			protocol.ErrBadRequest, add.Entry, add.Ledger, protocol.MaxEntryBytes)
	}
	var head [addBytes]byte
	return c.adds.Post(methodAdd, appendAdd(head[:0], add), add.Data, done)
}

// Read returns the entries that the bookie holds of a range. It waits for the
// client's first dial, and ending ctx ends the read on the bookie too.
func (c *Client) Read(ctx context.Context, read protocol.Read) (protocol.Reply, error) {
	var head [readBytes]byte
	answer, err := c.reads.Call(ctx, methodRead, appendRead(head[:0], read))
	if err != nil {
		return protocol.Reply{}, err
	}
	var body []byte
	if answer.Body != nil {
		body = answer.Body.B
	}
	reply, err := parseReply(answer.Head, body)
	if err != nil {
		answer.Body.Release()
		return protocol.Reply{}, fmt.Errorf("%w: %s sent a malformed reply: %w", protocol.ErrUnavailable, c.addr, err)
	}
	reply.Buffer = answer.Body
	return reply, nil
}

// Writable says why the bookie is out of reach, or what its last ping said
// against writing to it. Once it is nil, reads get through as well.
func (c *Client) Writable() error {
	if err := c.adds.Health(); err != nil {
		return err
	}
	return c.reads.Health()
}

// Room implements protocol.Measured, as of the last ping.
func (c *Client) Room() int64 {
	var buffer [pongBytes]byte
	pong := fields(c.adds.Status(buffer[:0]))
	if len(pong) < pongBytes {
		return 0
	}
	return int64(pong.u64())
}

// AwaitDial waits until the first dial has ended, either way, or ctx has.
func (c *Client) AwaitDial(ctx context.Context) {
	c.adds.AwaitDial(ctx)
	c.reads.AwaitDial(ctx)
}

// Close fails all that is pending, and returns once every done has been called.
func (c *Client) Close() error {
	return errors.Join(c.adds.Close(), c.reads.Close())
}
