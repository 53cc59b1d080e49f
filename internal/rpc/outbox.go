package rpc

import (
	"io"
	"net"

	"sluice/internal/buffers"
)

// outbox is a run of frames to be written together. Headers and heads are
// packed into one slice; bodies stay where they are.
type outbox struct {
	packed []byte
	pieces []piece
	holds  []*buffers.Buffer // keep the pieces valid
	frames int

	vector, unwritten net.Buffers // fields, so that a write allocates nothing
}

// piece is part of a body, to be sent after packed[:at].
type piece struct {
	at   int
	call uint64
	data []byte
}

// add queues a frame, and takes over one reference to hold, which may be nil.
func (o *outbox) add(h header, head []byte, hold *buffers.Buffer, body ...[]byte) {
	h.bodyBytes = totalBytes(body)
	o.packed = appendFrame(o.packed, h, head)
	for _, data := range body {
		for len(data) > 0 {
			n := min(len(data), stride)
			o.pieces = append(o.pieces, piece{at: len(o.packed), call: h.call, data: data[:n]})
			data = data[n:]
		}
	}
	if hold != nil {
		o.holds = append(o.holds, hold)
	}
	o.frames++
}

func totalBytes(parts [][]byte) (n int) {
	for _, p := range parts {
		n += len(p)
	}
	return n
}

// flush writes the frames and empties the outbox. After each stride it tells
// progress which call's body it has reached.
func (o *outbox) flush(w io.Writer, progress func(call uint64)) error {
	defer o.reset()
	var at, gathered int
	for _, p := range o.pieces {
		if p.at > at {
			o.vector = append(o.vector, o.packed[at:p.at])
			at = p.at
		}
		o.vector = append(o.vector, p.data)
		if gathered += len(p.data); gathered >= stride {
			if err := o.write(w); err != nil {
				return err
			}
			gathered = 0
			progress(p.call)
		}
	}
	if at < len(o.packed) {
		o.vector = append(o.vector, o.packed[at:])
	}
	return o.write(w)
}

func (o *outbox) write(w io.Writer) (err error) {
	if secure, ok := w.(*secureConn); ok {
		err = secure.writeAll(o.vector)
	} else {
		o.unwritten = o.vector
		_, err = o.unwritten.WriteTo(w)
	}
	clear(o.vector)
	o.vector = o.vector[:0]
	return err
}

// reset drops the frames.
func (o *outbox) reset() {
	for _, hold := range o.holds {
		hold.Release()
	}
	clear(o.holds)
	clear(o.pieces)
	o.packed, o.pieces, o.holds, o.frames = o.packed[:0], o.pieces[:0], o.holds[:0], 0
}

// wake signals a channel of capacity one.
func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
