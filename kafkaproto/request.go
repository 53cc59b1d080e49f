package kafkaproto

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/budget"
	"sluice/internal/buffers"
)

// A frame is, big-endian:
//
//	| size i32 | key i16 | version i16 | correlation id i32 | client id | tags, if flexible | body |
const (
	sizeBytes      = 4
	keyBytes       = 4 // with the version
	minHeaderBytes = 10

	// maxProduceBytes is Kafka's default socket.request.max.bytes.
	maxProduceBytes = 100 << 20
	// maxRequestBytes is for every other request, which decoding magnifies.
	maxRequestBytes = 4 << 20
)

// request is one frame on its way from the reader to the responder.
type request struct {
	api         *api
	version     int16
	correlation int32
	clientID    []byte
	body        kmsg.Request // its byte slices, like clientID, are the frame's
	position    int64        // of its first byte in the connection's stream
	partOfLogin bool

	frame   *buffers.Buffer
	memory  budget.Reservation
	produce *produceCall
}

func (r *request) dropFrame() {
	r.frame.Release()
	r.frame, r.body, r.clientID = nil, nil, nil
}

// discard gives back what the request holds. A Produce is discarded only once.
func (r *request) discard() {
	r.dropFrame()
	if r.produce != nil {
		r.produce.letGo()
	} else {
		r.memory.Release()
	}
}

func frameSize(prefix []byte) (int, error) {
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < minHeaderBytes || size > maxProduceBytes {
		return 0, fmt.Errorf("%w: a frame of %d bytes; is the client speaking TLS or another protocol?", errMalformed, size)
	}
	return size, nil
}

// identify finds the API of a frame from its first keyBytes.
func (r *request) identify(apis apiTable, start []byte, size int) error {
	key := kmsg.Key(binary.BigEndian.Uint16(start))
	r.api, r.version = apis.find(key), int16(binary.BigEndian.Uint16(start[2:]))
	switch {
	case r.api == nil:
		return fmt.Errorf("%w: API %d (%s) is not supported", errMalformed, key, key.Name())
	case !r.api.serves(r.version) && key != kmsg.ApiVersions:
		return fmt.Errorf("%w: %s version %d is not supported", errMalformed, key.Name(), r.version)
	case size > maxRequestBytes && key != kmsg.Produce:
		return fmt.Errorf("%w: %s of %d bytes is over the limit of %d", errMalformed, key.Name(), size, maxRequestBytes)
	}
	return nil
}

// decode parses an identified frame, without its size.
func (r *request) decode(frame []byte) error {
	w := wire{rest: frame[keyBytes:]}
	r.correlation = w.int32()
	r.body = r.api.key.Request()
	r.body.SetVersion(r.version)
	if !r.api.serves(r.version) {
		return nil // an ApiVersions from the future, of which no more can be read
	}
	r.clientID = w.string() // never compact, so that any broker can read it
	w.flexible = r.body.IsFlexible()
	w.skipTags()

	err := w.err
	if produce, ok := r.body.(*kmsg.ProduceRequest); ok {
		err = decodeProduce(&w, produce)
	} else if err == nil {
		err = r.body.ReadFrom(w.rest)
	}
	if err != nil {
		return fmt.Errorf("%w: %s version %d: %w", errMalformed, r.api.key.Name(), r.version, err)
	}
	return nil
}

type clientIDKey struct{}

// clientID is the client id in the header of the request that ctx is for.
func clientID(ctx context.Context) string {
	id, _ := ctx.Value(clientIDKey{}).(string)
	return id
}
