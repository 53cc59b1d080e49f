package pulsarproto

import (
	"context"
	"fmt"
	"io"
	"time"

	"sluice/internal/budget"
	"sluice/internal/buffers"
	"sluice/pulsarproto/login"
	"sluice/pulsarproto/wire"
)

const (
	// readBufferBytes is the size up to which commands and payloads are used
	// where they lie. Larger ones are read around the buffer.
	readBufferBytes = 16 << 10
	// decodeFactor is what a command may cost once decoded: a message id of six
	// bytes becomes a struct of forty-eight, and an ack of thirty-two.
	decodeFactor = 16
)

// readAll is the reader. It returns why it stopped.
func (s *session) readAll() error {
	for {
		if why := s.expelled.Load(); why != nil {
			return *why
		}
		if err := s.out.awaitRoom(s.ctx, s.server.acceptor.Stopping()); err != nil {
			return err
		}
		if err := s.readFrame(); err != nil {
			return err
		}
	}
}

func (s *session) readFrame() error {
	header, err := s.in.Peek(wire.HeaderBytes)
	if err != nil {
		return err
	}
	var size int
	limit := s.server.maxMessageBytes + wire.FramePadding
	if !s.connected.Load() {
		limit = login.MaxFrameBytes
	}
	if size, s.unread, err = wire.Sizes(header, limit); err != nil {
		return err
	}
	s.skip(wire.HeaderBytes)
	defer func() {
		if s.held != nil {
			s.held.Release()
			s.held = nil
		}
	}()
	cmd, err := s.readCommand(size)
	if err != nil {
		return err
	}
	if err := s.handle(cmd); err != nil {
		return err
	}
	_, err = s.in.Discard(s.unread)
	return err
}

// skip passes over bytes that have been peeked at.
func (s *session) skip(n int) {
	_, _ = s.in.Discard(n) // cannot fail, for they are in the buffer
}

func (s *session) readCommand(size int) (wire.Command, error) {
	// Waiting for a full buffer first means that announcing a frame reserves nothing.
	command, err := s.in.Peek(min(size, readBufferBytes))
	if err != nil {
		return nil, err
	}
	if size <= readBufferBytes {
		defer s.skip(size)
		return s.codec.Decode(command)
	}
	if !s.connected.Load() { // it is small, and a stranger must hold none of the clients' memory
		command = make([]byte, size)
		if _, err := io.ReadFull(s.in, command); err != nil {
			return nil, err
		}
		return s.codec.Decode(command)
	}
	s.held = &budget.Reservation{Budget: s.server.controlMemory}
	if err := s.reserve(s.held, size*decodeFactor, s.server.timeouts.stall); err != nil {
		return nil, err
	}
	large, err := s.readLarge(size, s.held.Budget)
	if err != nil {
		return nil, err
	}
	defer large.Release()
	return s.codec.Decode(large.B)
}

// reserve waits for memory. Whatever it returns, r must be released.
func (s *session) reserve(r *budget.Reservation, n int, timeout time.Duration) error {
	if r.GrowIfPlenty(int64(n)) {
		return nil
	}
	return s.brake(timeout, func(ctx context.Context) error { return r.Grow(ctx, int64(n)) })
}

// brake holds the reader up in wait, which is how a client is slowed.
func (s *session) brake(timeout time.Duration, wait func(context.Context) error) error {
	s.braking.Store(true)
	defer s.braking.Store(false)
	ctx, cancel := context.WithTimeout(s.server.acceptor.Stopping(), timeout)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	return wait(ctx)
}

// readLarge reads bytes for which memory is reserved in held.
func (s *session) readLarge(size int, held *budget.Budget) (*buffers.Buffer, error) {
	buffer := buffers.Get(size)
	rest := buffer.B
	err := budget.Transfer(held.Scarce, s.server.timeouts.patience, s.server.timeouts.stall, s.setReadDeadline, func() (int64, error) {
		n, err := io.ReadFull(s.in, rest)
		rest = rest[n:]
		return int64(n), err
	})
	if err == nil {
		err = s.setReadDeadline(time.Time{})
	}
	if err != nil {
		buffer.Release()
		return nil, err
	}
	return buffer, nil
}

func (s *session) setReadDeadline(t time.Time) error {
	if err := s.conn.SetReadDeadline(t); err != nil {
		return err
	}
	// Checked second, since this deadline may have replaced the one that Close or expel set.
	if why := s.expelled.Load(); why != nil {
		return *why
	}
	return s.server.acceptor.Stopping().Err()
}

// handle serves one command. An error ends the connection.
func (s *session) handle(cmd wire.Command) error {
	kind := cmd.Type()
	switch {
	case !kind.FromClient():
		return fmt.Errorf("%w: only a server sends %v", errOutOfTurn, kind)
	case s.connected.Load() == (kind == wire.TypeConnect):
		return fmt.Errorf("%w: got %v, and Connect must come first and only once", errOutOfTurn, kind)
	}
	s.server.metrics.commands[kind].Inc()

	switch cmd := cmd.(type) {
	case *wire.Connect:
		return s.connect(cmd)
	case *wire.AuthResponse:
		s.refresh(cmd)
	case *wire.Ping:
		s.out.put(&wire.Pong{})
	case *wire.Pong:
		s.pong()

	case *wire.Lookup:
		s.lookup(cmd)
	case *wire.PartitionedMetadata:
		s.partitionedMetadata(cmd)
	case *wire.GetTopics:
		s.getTopics(cmd)
	case *wire.WatchTopics:
		s.watchTopics(cmd)
	case *wire.WatchTopicsClose:
		s.closeWatcher(cmd)

	case *wire.Producer:
		s.createProducer(cmd)
	case *wire.Send:
		return s.send(cmd)
	case *wire.CloseProducer:
		s.closeProducer(cmd)

	case *wire.Subscribe:
		s.subscribe(cmd)
	case *wire.Flow:
		s.flow(cmd)
	case *wire.Ack:
		s.ack(cmd)
	case *wire.Redeliver:
		s.redeliver(cmd)
	case *wire.Seek:
		s.seek(cmd)
	case *wire.GetLastMessageID:
		s.lastMessageID(cmd)
	case *wire.ConsumerStats:
		s.consumerStats(cmd)
	case *wire.Unsubscribe:
		s.unsubscribe(cmd)
	case *wire.CloseConsumer:
		s.closeConsumer(cmd)

	case *wire.CoordinatorConnect:
		s.coordinatorConnect(cmd)
	case *wire.NewTxn:
		s.newTxn(cmd)
	case *wire.AddPartitionToTxn:
		s.addPartitions(cmd)
	case *wire.AddSubscriptionToTxn:
		s.addSubscriptions(cmd)
	case *wire.EndTxn:
		s.endTxn(cmd)
	case *wire.EndTxnOn:
		s.endTxnOn(cmd)

	case *wire.GetSchema:
		s.getSchema(cmd)
	case *wire.GetOrCreateSchema:
		s.getOrCreateSchema(cmd)

	default:
		return fmt.Errorf("%w: %v is not served", wire.ErrUnknown, kind)
	}
	return nil
}
