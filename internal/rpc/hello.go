package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"sluice/internal/certs"
	"sluice/internal/id"
)

const (
	magic        = "SLCE"
	serviceBytes = 16
	helloBytes   = 36
)

var errNotPeer = errors.New("the other end does not speak Sluice's peer protocol")

// hello introduces one end of a connection. A server that lacks the service
// asked for answers with an empty name.
type hello struct {
	oldest, newest uint16
	cluster        id.Cluster
	service        string
}

func (s *Service) hello(cluster id.Cluster) hello {
	return hello{oldest: s.Oldest, newest: s.Newest, cluster: cluster, service: s.Name}
}

func (h hello) encode() []byte {
	b := make([]byte, helloBytes)
	copy(b, magic)
	binary.LittleEndian.PutUint16(b[4:], h.oldest)
	binary.LittleEndian.PutUint16(b[6:], h.newest)
	binary.LittleEndian.PutUint64(b[8:], uint64(h.cluster))
	copy(b[16:16+serviceBytes], h.service)
	binary.LittleEndian.PutUint32(b[32:], checksum(b[:32]))
	return b
}

func readHello(r io.Reader) (hello, error) {
	b := make([]byte, helloBytes)
	// The magic comes alone, so that a stranger who says little is not waited for.
	if _, err := io.ReadFull(r, b[:len(magic)]); err != nil {
		return hello{}, fmt.Errorf("reading the hello: %w", err)
	}
	switch {
	case string(b[:len(magic)]) == magicNeedsTLS:
		return hello{}, certs.ErrNeedsTLS
	case b[0] == tlsHandshakeByte:
		return hello{}, errSpeaksTLS
	case string(b[:len(magic)]) != magic:
		return hello{}, errNotPeer
	}
	if _, err := io.ReadFull(r, b[len(magic):]); err != nil {
		return hello{}, fmt.Errorf("reading the hello: %w", err)
	}
	if binary.LittleEndian.Uint32(b[32:]) != checksum(b[:32]) {
		return hello{}, fmt.Errorf("hello: %w", errChecksum)
	}
	return hello{
		oldest:  binary.LittleEndian.Uint16(b[4:]),
		newest:  binary.LittleEndian.Uint16(b[6:]),
		cluster: id.Cluster(binary.LittleEndian.Uint64(b[8:])),
		service: string(bytes.TrimRight(b[16:16+serviceBytes], "\x00")),
	}, nil
}

// exchange is the dialler's side of the hellos.
func (h hello) exchange(conn io.ReadWriter) error {
	if _, err := conn.Write(h.encode()); err != nil {
		return err
	}
	theirs, err := readHello(conn)
	if err != nil {
		return err
	}
	return h.agree(theirs)
}

// agree says why h's sender cannot talk to peer's. Both ends reach the same
// verdict, and go on in the newest version that they share.
func (h hello) agree(peer hello) error {
	switch {
	case peer.cluster != h.cluster:
		return fmt.Errorf("the other node belongs to cluster %s, and this one to cluster %s", peer.cluster, h.cluster)
	case peer.service != h.service || h.service == "":
		return fmt.Errorf("the node that was dialled has no %q service", max(h.service, peer.service))
	case max(peer.oldest, h.oldest) > min(peer.newest, h.newest):
		return fmt.Errorf("the other node speaks versions %d to %d of the %s protocol, and this one %d to %d; upgrade the older node",
			peer.oldest, peer.newest, h.service, h.oldest, h.newest)
	}
	return nil
}
