package accept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

// LoginTimeout is how long a client has for the TLS handshake, and then to say who it is.
const LoginTimeout = 10 * time.Second

// Origin is how a connection arrived.
type Origin struct {
	// Listener is the name of the listener whose addresses the client is to be told.
	Listener string
	// Remote is the client, and not a proxy in between.
	Remote netip.AddrPort
	// Certificate is the client's, if it showed one that was verified.
	Certificate *x509.Certificate
	Proxy       *Proxy // nil for a client that came by itself

	seat *Seat // nil unless an Acceptor took the connection
}

// LoggedIn says that the client has a principal, after which no newcomer takes its place.
func (o Origin) LoggedIn() {
	if o.seat != nil {
		o.seat.LoggedIn()
	}
}

// Proxy is what a proxy that the cluster trusts has said of its client.
type Proxy struct {
	// Principal is who the client proved to be, encoded.
	Principal []byte
	// Addr is the host:port at which clients reach the proxy, and TLS how.
	Addr string
	TLS  bool
	// Kafka, Pulsar and HTTP are the proxy's addresses on the same listener, or empty.
	Kafka, Pulsar, HTTP string
	// Connected is when the client connected to the proxy, by this node's clock.
	Connected time.Time
}

// Listener is a listener with a name. Any other has the empty one.
type Listener struct {
	net.Listener
	Name string
	// HandshakeFailed, if set, counts TLS handshakes that fail.
	HandshakeFailed func()
}

// CountFailure reports to its listener the error of a connection's TLS handshake.
func CountFailure(l net.Listener, err error) {
	if named, _ := l.(Listener); named.HandshakeFailed != nil && Attempted(err) {
		named.HandshakeFailed()
	}
}

// Attempted is false of a handshake whose client just hung up, as a load balancer's probe does.
func Attempted(err error) bool { return !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) }

// NameOf is the name of a listener.
func NameOf(l net.Listener) string {
	named, _ := l.(Listener)
	return named.Name
}

// Relayed is a connection that a listener has from a proxy, with the origin that the proxy gave.
type Relayed struct {
	net.Conn
	Origin Origin
}

// Identify finishes the TLS handshake, if there is one, of a connection from the
// named listener. It returns the connection to use, even with an error.
func Identify(ctx context.Context, conn net.Conn, listener string) (net.Conn, Origin, error) {
	if relayed, ok := conn.(*Relayed); ok {
		return relayed.Conn, relayed.Origin, nil
	}
	origin := Origin{Listener: listener, Remote: remoteOf(conn)}
	if secure, ok := conn.(*tls.Conn); ok {
		ctx, cancel := context.WithTimeout(ctx, LoginTimeout)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			return conn, origin, fmt.Errorf("the TLS handshake failed: %w", err)
		}
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			origin.Certificate = chains[0][0]
		}
	}
	return conn, origin, nil
}

func remoteOf(conn net.Conn) netip.AddrPort {
	addr, ok := conn.RemoteAddr().(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap().WithZone(""), uint16(addr.Port))
}
