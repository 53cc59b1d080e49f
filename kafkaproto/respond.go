package kafkaproto

import (
	"cmp"
	"context"
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/quota"
	"sluice/internal/budget"
)

// respondAll is the responder.
func (s *session) respondAll() {
	for req := range s.queue {
		if s.ctx.Err() == nil {
			if err := s.contain(func() error { return s.respond(req) }); err != nil {
				s.abort(err)
			}
		}
		req.discard()
		if req.produce == nil {
			s.handled <- struct{}{}
		} else {
			s.producing.Add(-1)
		}
	}
}

// respond answers one request. Replies that are ready together are written together.
func (s *session) respond(req *request) error {
	if req.produce == nil || !isClosed(req.produce.done) {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if req.produce == nil {
		return s.handle(req)
	}
	if err := s.finishProduce(req); err != nil {
		return err
	}
	if len(s.queue) > 0 && len(s.out) < unreservedBytes/2 {
		return nil
	}
	return s.flush()
}

// handle runs a request's handler and writes its reply.
func (s *session) handle(req *request) error {
	ctx := context.WithValue(s.ctx, clientIDKey{}, string(req.clientID))
	if req.api.parks && req.memory.Budget != nil {
		var stop func()
		ctx, stop = s.untilScarce(ctx, req.memory.Budget)
		defer stop()
	}
	if req.api.key == kmsg.Fetch || req.api.key == kmsg.ShareFetch {
		s.meter.begin(quota.Out, req.clientID)
	}
	resp := req.api.handle(s, ctx, req.body)
	switch fetched := resp.(type) {
	case nil:
		return s.ending
	case *fetchResponse:
		defer fetched.release()
		req.discard()
		return s.writeFetch(req, fetched)
	case *shareFetchResponse:
		defer fetched.read.release()
		req.discard()
		return s.writeShareFetch(req, fetched)
	}
	s.server.metrics.countErrors(req.api, resp)
	s.appendReply(req, resp)
	req.discard()
	return cmp.Or(s.flush(), s.ending)
}

// untilScarce returns a context that ends when a parked request has held its
// memory for a while and others are waiting for it. The client asks again.
func (s *session) untilScarce(ctx context.Context, held *budget.Budget) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for pause(ctx, s.server.timeouts.patience) == nil {
			if held.Scarce() {
				cancel()
			}
		}
	}()
	return ctx, func() {
		cancel()
		<-stopped
	}
}

func (s *session) appendReply(req *request, resp kmsg.Response) {
	start := len(s.out)
	// The header of ApiVersions is never flexible: the client cannot yet know if we are.
	s.out = appendReplyHeader(s.out, req.correlation, resp.IsFlexible() && req.api.key != kmsg.ApiVersions)
	s.out = resp.AppendTo(s.out)
	binary.BigEndian.PutUint32(s.out[start:], uint32(len(s.out)-start-sizeBytes))
}

// appendReplyHeader leaves the size to be filled in.
func appendReplyHeader(dst []byte, correlation int32, flexible bool) []byte {
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.BigEndian.AppendUint32(dst, uint32(correlation))
	if flexible {
		dst = append(dst, 0)
	}
	return dst
}

func (s *session) flush() error {
	if len(s.out) == 0 {
		return nil
	}
	var memory budget.Reservation
	if len(s.out) > unreservedBytes {
		memory.Budget = s.server.replyMemory
		memory.Resize(int64(len(s.out)))
		defer memory.Release()
	}
	return s.write(net.Buffers{s.out}, memory.Budget)
}

// write sends parts, which include all of s.out.
func (s *session) write(parts net.Buffers, held *budget.Budget) error {
	// The requests that are queued behind a reply hold memory too.
	inTheWay := func() bool { return held.Scarce() || s.server.produceMemory.Scarce() && s.producing.Load() > 0 }
	n, err := budget.Write(s.conn, &parts, inTheWay, s.server.timeouts.patience, s.server.timeouts.idle)
	s.server.metrics.bytesOut.Add(float64(n))
	if s.out = s.out[:0]; cap(s.out) > unreservedBytes {
		s.out = nil
	}
	return err
}
