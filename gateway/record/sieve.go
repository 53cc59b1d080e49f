package record

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Sieve takes records out of batches. The zero value is ready, and keeps its
// buffers and encoders from one batch to the next.
type Sieve struct {
	records []byte // those kept, uncompressed
	out     []byte

	gzip     *gzip.Writer
	zlib     *zlib.Writer
	zstd     *zstd.Encoder
	lz4      *lz4.Writer
	lz4Block *lz4.Compressor
}

// Filter returns what is left of a batch, and false if that is nothing. keep is
// called as Keys calls its visitor. A batch that loses nothing, or that cannot be
// read, is returned as it is. Any other keeps its span of offsets, its producer,
// its codec and the bytes of each record, and is valid until the next call.
func (s *Sieve) Filter(b Batch, keep func(*Keyed) bool) (Batch, bool) {
	var (
		kept, removed int32
		largest       = int64(noTimestamp)
	)
	s.records, s.out = s.records[:0], s.out[:0]
	if b.Format != Kafka {
		s.out = append(s.out, make([]byte, presenceBytes(b.Count))...)
	}
	walk(b, func(r *Reader) {
		if !keep(&r.keyed) {
			removed++
			return
		}
		kept++
		s.records, largest = append(s.records, r.raw...), max(largest, r.Record.Timestamp)
		if at := r.keyed.Offset - b.Base; b.Format != Kafka {
			s.out[at/8] |= 1 << (at % 8)
		}
	})
	switch {
	case removed == 0:
		return b, true
	case kept == 0:
		return Batch{}, false
	case b.Format == Kafka:
		b.MaxTimestamp = s.encodeKafka(b.Payload, kept, largest)
	default:
		_, payload := b.pulsar()
		s.encodePulsar(payload, kept)
		b.Format, b.MaxTimestamp = Thinned, largest
	}
	b.Payload = s.out
	return b, true
}

// encodeKafka returns the new batch's largest timestamp.
func (s *Sieve) encodeKafka(from kafkaBatch, count int32, largest int64) int64 {
	s.out = append(s.out, from[:recordsAt]...)
	switch from.codec() {
	case codecGzip:
		if s.gzip == nil {
			s.gzip = gzip.NewWriter(nil)
		}
		s.stream(s.gzip)
	case codecSnappy:
		if bytes.HasPrefix(from[recordsAt:], []byte(xerialMagic)) {
			s.out = append(s.out, xerial.Encode(nil, s.records)...)
		} else {
			s.appendSnappy()
		}
	case codecLZ4:
		if s.lz4 == nil {
			s.lz4 = lz4.NewWriter(nil)
			_ = s.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // a size that exists
		}
		s.stream(s.lz4)
	case codecZstd:
		s.appendZstd()
	default:
		s.out = append(s.out, s.records...)
	}
	k, order := kafkaBatch(s.out), binary.BigEndian
	order.PutUint32(k[lengthAt:], uint32(len(k)-leaderEpochAt))
	order.PutUint64(k[maxTimestampAt:], uint64(largest))
	order.PutUint32(k[countAt:], uint32(count))
	order.PutUint32(k[crcAt:], k.checksum())
	return largest
}

func (s *Sieve) encodePulsar(from []byte, count int32) {
	var m PulsarMessage
	_ = m.Open(from) // it has just been read
	start := len(s.out)
	s.out = m.appendShared(beginPulsar(s.out))
	s.out = appendVarintField(s.out, metaSequenceID, uint64(m.SequenceID))
	s.out = appendVarintField(s.out, metaCount, uint64(count))
	s.out = appendVarintField(s.out, metaCompression, uint64(m.Compression))
	s.out = appendVarintField(s.out, metaUncompressedSize, uint64(len(s.records)))
	putSize(s.out, start+pulsarSizeAt)
	switch m.Compression {
	case PulsarLZ4:
		if s.lz4Block == nil {
			s.lz4Block = new(lz4.Compressor)
		}
		room := s.room(lz4.CompressBlockBound(len(s.records)))
		n, _ := s.lz4Block.CompressBlock(s.records, room) // it fails only for lack of room
		s.out = s.out[:len(s.out)+n]
	case PulsarZlib:
		if s.zlib == nil {
			s.zlib = zlib.NewWriter(nil)
		}
		s.stream(s.zlib)
	case PulsarZstd:
		s.appendZstd()
	case PulsarSnappy:
		s.appendSnappy()
	default:
		s.out = append(s.out, s.records...)
	}
	endPulsar(s.out[start:])
}

// room returns n spare bytes at the end of the output.
func (s *Sieve) room(n int) []byte {
	s.out = slices.Grow(s.out, n)
	return s.out[len(s.out) : len(s.out)+n]
}

func (s *Sieve) appendSnappy() {
	block := snappy.Encode(s.room(snappy.MaxEncodedLen(len(s.records))), s.records)
	s.out = append(s.out, block...)
}

func (s *Sieve) appendZstd() {
	if s.zstd == nil {
		s.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true)) // the options are valid
	}
	s.out = s.zstd.EncodeAll(s.records, s.out)
}

type streamEncoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

func (s *Sieve) stream(w streamEncoder) {
	out := bytes.NewBuffer(s.out)
	w.Reset(out)
	_, _ = w.Write(s.records) // a buffer takes all
	_ = w.Close()
	s.out = out.Bytes()
}
