// Package hop is how a proxy hands a client's connection to a gateway.
//
// The proxy opens Service on the gateway's peer port. Then, in version 1:
//
//	gateway: | 0 u32 |                      it has noted the time
//	proxy:   | size u32 | Client, in JSON |
//	gateway: | size u32 | why it refuses |  which is empty if it does not
//
// From there on the connection carries the client's protocol.
//
// Invariants:
//  1. A gateway connection serves one client connection.
//  2. However long the greeting takes, the gateway never thinks the client's
//     connection younger than it is, and no two clocks are compared.
package hop

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"sluice/internal/accept"
	"sluice/internal/rpc"
)

const (
	maxMessageBytes = 16 << 10
	// Timeout bounds a greeting.
	Timeout = 5 * time.Second
)

// ErrRefused means that a gateway was reached, and will not have the client.
var ErrRefused = errors.New("the gateway refused the proxy's client")

// Service is the hop's name and versions on the peer port.
func Service() rpc.Service {
	unavailable := errors.New("the gateway is out of reach")
	return rpc.Service{Name: "proxy", Oldest: 1, Newest: 1, Unavailable: unavailable, Busy: unavailable}
}

// Protocol is what a client speaks.
type Protocol string

// The protocols.
const (
	Kafka  Protocol = "kafka"
	Pulsar Protocol = "pulsar"
	HTTP   Protocol = "http"
)

// Entrance is where clients reach one listener of a proxy: a host:port for each protocol that it serves.
type Entrance struct {
	Addrs map[Protocol]string `json:"addrs"`
	TLS   bool                `json:"tls,omitempty"`
}

// Client is what a proxy says of its client.
type Client struct {
	Protocol Protocol `json:"protocol"`
	// Principal is encoded, and empty if the proxy runs without authentication.
	Principal []byte         `json:"principal,omitempty"`
	Remote    netip.AddrPort `json:"remote"`
	Entrance  Entrance       `json:"entrance"`
	Connected time.Time      `json:"-"`
}

type greeting struct {
	Client
	Age time.Duration `json:"age"`
}

// Introduce is the proxy's side of a greeting.
func Introduce(conn net.Conn, c Client) error {
	if err := conn.SetDeadline(time.Now().Add(Timeout)); err != nil {
		return err
	}
	if _, err := read(conn); err != nil {
		return err
	}
	encoded, err := json.Marshal(greeting{c, time.Since(c.Connected)})
	if err != nil {
		return err
	}
	if err := write(conn, encoded); err != nil {
		return err
	}
	switch refusal, err := read(conn); {
	case err != nil:
		return err
	case len(refusal) > 0:
		return fmt.Errorf("%w: %s", ErrRefused, refusal)
	}
	return conn.SetDeadline(time.Time{})
}

// parse reads a greeting that was written after asked.
func parse(encoded []byte, asked time.Time) (Protocol, accept.Origin, error) {
	var g greeting
	if err := json.Unmarshal(encoded, &g); err != nil {
		return "", accept.Origin{}, fmt.Errorf("the proxy's greeting cannot be read: %w", err)
	}
	addrs := g.Entrance.Addrs
	if _, _, err := net.SplitHostPort(addrs[g.Protocol]); err != nil || g.Age < 0 {
		return "", accept.Origin{}, errors.New("the proxy's greeting lacks its address, or the connection's age")
	}
	return g.Protocol, accept.Origin{Remote: g.Remote, Proxy: &accept.Proxy{
		Principal: g.Principal, Addr: addrs[g.Protocol], TLS: g.Entrance.TLS, Connected: asked.Add(-g.Age),
		Kafka: addrs[Kafka], Pulsar: addrs[Pulsar], HTTP: addrs[HTTP],
	}}, nil
}

func write(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

func read(r io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxMessageBytes {
		return nil, fmt.Errorf("a greeting of %d bytes is over the limit of %d", size, maxMessageBytes)
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}
