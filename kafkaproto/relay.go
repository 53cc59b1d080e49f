package kafkaproto

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// hurry ends the wait of a parked Fetch or ShareFetch when another request arrives behind
// it. That is how a proxy collects the rest of a fetch that one gateway has answered.
// It is nil, and does nothing, for a client that came by itself.
type hurry chan struct{}

func (h hurry) raise() {
	select {
	case h <- struct{}{}:
	default:
	}
}

func (h hurry) lower() {
	select {
	case <-h:
	default:
	}
}

// LogDir is the one directory that DescribeLogDirs shows.
const LogDir = logDir

// PrefixBytes is how much of a frame Identify needs.
const PrefixBytes = sizeBytes + keyBytes

// Codec reads requests for a proxy, with a gateway's versions and limits.
type Codec struct{ apis apiTable }

// Request is a decoded frame, with which it shares its byte slices.
type Request struct {
	Correlation int32
	ClientID    []byte // nil if it is null
	Body        kmsg.Request
}

// NewCodec returns a Codec, which any number of goroutines may use.
func NewCodec() Codec { return Codec{newAPITable()} }

// Identify returns the API and the length, with its size, of the frame that begins so.
func (c Codec) Identify(prefix []byte) (key kmsg.Key, length int, err error) {
	var r request
	size, err := frameSize(prefix)
	if err == nil {
		err = r.identify(c.apis, prefix[sizeBytes:], size)
	}
	if err != nil {
		return 0, 0, err
	}
	return r.api.key, sizeBytes + size, nil
}

// Decode parses a whole frame that Identify has accepted.
func (c Codec) Decode(frame []byte) (Request, error) {
	var r request
	err := r.identify(c.apis, frame[sizeBytes:], len(frame)-sizeBytes)
	if err == nil {
		err = r.decode(frame[sizeBytes:])
	}
	return Request{Correlation: r.correlation, ClientID: r.clientID, Body: r.body}, err
}

// Versions answers ApiVersions.
func (c Codec) Versions(req *kmsg.ApiVersionsRequest) kmsg.Response { return describeAPIs(c.apis, req) }

// AppendTo appends the request as a frame.
func (r Request) AppendTo(dst []byte) []byte {
	start, idBytes := len(dst), len(r.ClientID)
	if r.ClientID == nil {
		idBytes = -1
	}
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.BigEndian.AppendUint16(dst, uint16(r.Body.Key()))
	dst = binary.BigEndian.AppendUint16(dst, uint16(r.Body.GetVersion()))
	dst = binary.BigEndian.AppendUint32(dst, uint32(r.Correlation))
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(idBytes)), r.ClientID...)
	if r.Body.IsFlexible() {
		dst = append(dst, 0)
	}
	return sized(r.Body.AppendTo(dst), start)
}

// AppendReply appends a reply as a frame.
func AppendReply(dst []byte, correlation int32, resp kmsg.Response) []byte {
	return sized(resp.AppendTo(appendReplyHeader(dst, correlation, hasFlexibleHeader(resp))), len(dst))
}

// DecodeReply parses a whole frame from a gateway into resp, which has its version.
func DecodeReply(frame []byte, resp kmsg.Response) error {
	w := wire{rest: frame, flexible: hasFlexibleHeader(resp)}
	w.int32() // the size
	w.int32() // the correlation id
	if w.skipTags(); w.err != nil {
		return w.err
	}
	return resp.ReadFrom(w.rest)
}

func hasFlexibleHeader(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}

// sized fills in the size of the frame that runs from start to the end of dst.
func sized(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-sizeBytes))
	return dst
}
