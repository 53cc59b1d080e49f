package kafkaproto

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"sluice/internal/budget"
	"sluice/internal/buffers"
)

const (
	// unreservedBytes is the size up to which a reply, or a request other than
	// Produce, needs no reservation. A connection has one of each at a time, and
	// heartbeats and metadata must flow however short memory is.
	unreservedBytes = 16 << 10
	// frameGrowth is how far a reservation runs ahead of the bytes received when
	// memory is short.
	frameGrowth = 4
	// decodeFactor is what a frame may cost once decoded and answered: an array
	// element of two bytes can become a struct of sixty-four.
	decodeFactor = 32
	// parkedFactor is what a frame costs while its request waits.
	parkedFactor = 2
)

// awaitRequest returns once a request has begun to arrive and the one before
// it, unless that was a Produce, has been handled. Waiting in this order is how
// a parked request learns that its client has gone.
func (s *session) awaitRequest() error {
	for {
		err := s.peek(1, s.server.timeouts.idle)
		if err == nil {
			break
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || !s.handling {
			return err
		}
		select { // a connection that waits for us is not idle
		case <-s.handled:
			s.handling = false
		default:
		}
	}
	if s.handling {
		s.hurry.raise()
		select {
		case <-s.handled:
			s.handling = false
		case <-s.ctx.Done():
		}
		s.hurry.lower()
	}
	return errors.Join(s.ctx.Err(), s.server.acceptor.Stopping().Err())
}

// peek waits until n bytes are buffered.
func (s *session) peek(n int, timeout time.Duration) error {
	if s.in.Buffered() >= n {
		return nil
	}
	if err := s.setReadDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := s.in.Peek(n)
	return err
}

func (s *session) setReadDeadline(t time.Time) error {
	if err := s.conn.SetReadDeadline(t); err != nil {
		return err
	}
	// Checked second, since this deadline may have replaced the one that Close set.
	return s.server.acceptor.Stopping().Err()
}

// readRequest reads and decodes the next request into req.
func (s *session) readRequest(req *request) error {
	req.position = s.socket.received.Load() - int64(s.in.Buffered())
	size, err := s.readPrefix(req)
	if err != nil {
		return err
	}
	if err := s.awaitQuota(req.api.key); err != nil {
		return err
	}
	produce := req.api.handle == nil
	switch {
	case produce:
		req.memory.Budget = s.server.produceMemory
	case size > unreservedBytes && !req.partOfLogin:
		req.memory.Budget = s.server.controlMemory
	}
	if err := s.readFrame(req, size); err != nil {
		return err
	}
	if !produce && req.memory.Budget != nil {
		if err := s.reserve(&req.memory, size*(decodeFactor-1)); err != nil {
			return err
		}
	}
	if err := req.decode(req.frame.B); err != nil {
		return err
	}
	if req.api.parks {
		req.memory.Resize(int64(size) * parkedFactor)
	}
	return nil
}

// readPrefix learns a request's API and size, and waits for as much of it as
// the read buffer holds, so that announcing a frame reserves nothing.
func (s *session) readPrefix(req *request) (size int, err error) {
	peek := func(n int) ([]byte, error) {
		err := s.peek(n, s.server.timeouts.frame)
		if errors.Is(err, os.ErrDeadlineExceeded) && s.server.acceptor.Stopping().Err() == nil {
			return nil, fmt.Errorf("%w at the start of a request", budget.ErrStalled)
		} else if err != nil {
			return nil, err
		}
		return s.in.Peek(n)
	}
	prefix, err := peek(sizeBytes)
	if err != nil {
		return 0, err
	}
	if size, err = frameSize(prefix); err != nil {
		return 0, err
	}
	if prefix, err = peek(sizeBytes + keyBytes); err != nil {
		return 0, err
	}
	if err := req.identify(s.server.apis, prefix[sizeBytes:], size); err != nil {
		return 0, err
	}
	if req.partOfLogin, err = s.screen(req.api.key, size); err != nil {
		return 0, err
	}
	if _, err := peek(min(sizeBytes+size, readBufferBytes)); err != nil {
		return 0, err
	}
	_, err = s.in.Discard(sizeBytes)
	return size, err
}

// readFrame reads size bytes into req.frame. With memory to spare they go
// straight to their place; otherwise the frame grows as they arrive.
func (s *session) readFrame(req *request, size int) error {
	if req.memory.Budget == nil || req.memory.GrowIfPlenty(int64(size)) {
		req.frame = buffers.Get(size)
		return s.fill(req.frame.B, req.memory.Budget)
	}
	for have := 0; have < size; {
		next := min(max(have, readBufferBytes)*frameGrowth, size)
		if err := s.reserve(&req.memory, next-have); err != nil {
			return err
		}
		grown := buffers.Get(next)
		if req.frame != nil {
			copy(grown.B, req.frame.B)
			req.frame.Release()
		}
		req.frame = grown
		if err := s.fill(grown.B[have:], req.memory.Budget); err != nil {
			return err
		}
		have = next
	}
	return nil
}

func (s *session) reserve(r *budget.Reservation, n int) error {
	// The limit frees the place of a client that has gone, which we cannot see.
	ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.frame)
	defer cancel()
	return r.Grow(ctx, int64(n))
}

func (s *session) fill(p []byte, held *budget.Budget) error {
	if s.in.Buffered() >= len(p) {
		_, err := io.ReadFull(s.in, p)
		return err
	}
	return budget.Transfer(held.Scarce, s.server.timeouts.patience, s.server.timeouts.frame, s.setReadDeadline, func() (int64, error) {
		n, err := io.ReadFull(s.in, p)
		p = p[n:]
		return int64(n), err
	})
}
