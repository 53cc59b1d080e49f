package accept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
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
}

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
	origin := Origin{Listener: listener}
	if addr, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		origin.Remote = netip.AddrPortFrom(addr.AddrPort().Addr().Unmap().WithZone(""), uint16(addr.Port))
	}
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
