// Package proxy serves Pulsar clients in front of the gateways, by Pulsar's own scheme.
//
// It reads one frame, the Connect, and then only carries bytes. A Connect that names no
// gateway goes to any, which answers lookups with "through the proxy, to gateway N".
// The client then opens a connection for that gateway, and names it.
//
// Invariants:
//  1. No gateway is dialled for a client that has no principal.
//  2. What a client names is looked up among the registered gateways, and never dialled.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/gateway/auth"
	"sluice/gateway/roster"
	"sluice/internal/accept"
	"sluice/internal/hop"
	"sluice/pulsarproto/login"
	"sluice/pulsarproto/wire"
)

// syncTimeout bounds the wait for news of a gateway that a lookup has named before we knew it.
const syncTimeout = time.Second

// Config is what a Server needs. Only Metrics may be left out.
type Config struct {
	Roster *roster.Roster
	Auth   *auth.Authority
	// Entrances says, by the name of a listener, what its clients are told.
	Entrances      map[string]hop.Entrance
	MaxConnections int
	Logger         *slog.Logger
	Metrics        prometheus.Registerer
}

// Server is a proxy's Pulsar port.
type Server struct {
	cfg          Config
	loginTimeout time.Duration
	acceptor     *accept.Acceptor
	dropped      *prometheus.CounterVec
}

// New makes a server. It must be closed before its roster.
func New(cfg Config) *Server {
	metrics := promauto.With(cfg.Metrics)
	s := &Server{cfg: cfg, loginTimeout: accept.LoginTimeout, dropped: metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_proxy_pulsar_dropped_total", Help: "Pulsar connections that the proxy refused, by reason.",
	}, []string{"reason"})}
	s.acceptor = accept.New(accept.Config{
		Protocol: "Pulsar", Limit: cfg.MaxConnections, MustLogIn: cfg.Auth.Enforced(), Logger: cfg.Logger, Serve: s.serve,
		Refused: func() { s.dropped.WithLabelValues("limit").Inc() },
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_proxy_pulsar_connections", Help: "Open connections of Pulsar clients."},
		func() float64 { return float64(s.acceptor.Connections()) })
	return s
}

// Serve accepts connections until Close, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error { return s.acceptor.Serve(l) }

// Close ends every connection. Clients send again what was not answered.
func (s *Server) Close() error {
	s.acceptor.Stop()
	s.acceptor.Wait()
	return nil
}

func (s *Server) serve(client net.Conn, origin accept.Origin) {
	connected := time.Now()
	ctx, end := context.WithCancel(s.acceptor.Stopping())
	defer end()
	closeClient := func() { _ = client.Close() } // it learns nothing more either way
	defer closeClient()
	context.AfterFunc(ctx, closeClient)

	_ = client.SetReadDeadline(connected.Add(s.loginTimeout)) // fails only once closed
	frame, connect, err := readConnect(client)
	if err != nil {
		if errors.Is(err, wire.ErrMalformed) || errors.Is(err, wire.ErrTooLarge) || errors.Is(err, wire.ErrUnknown) {
			s.drop(origin, "malformed", err)
		}
		return
	}
	gateway, err := s.open(ctx, origin, connect, connected)
	if err != nil {
		s.refuse(client, origin, err)
		return
	}
	splice(ctx, client, gateway, frame)
}

// readConnect returns a client's first frame, and what is in it.
func readConnect(r io.Reader) ([]byte, *wire.Connect, error) {
	frame := make([]byte, wire.HeaderBytes)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, nil, err
	}
	size, payload, err := wire.Sizes(frame, login.MaxFrameBytes)
	if err != nil {
		return nil, nil, err
	}
	frame = slices.Grow(frame, size+payload)[:wire.HeaderBytes+size+payload]
	if _, err := io.ReadFull(r, frame[wire.HeaderBytes:]); err != nil {
		return nil, nil, err
	}
	cmd, err := new(wire.Codec).Decode(frame[wire.HeaderBytes:][:size])
	if err != nil {
		return nil, nil, err
	}
	connect, ok := cmd.(*wire.Connect)
	if !ok {
		return nil, nil, fmt.Errorf("%w: %v came before Connect", wire.ErrMalformed, cmd.Type())
	}
	return frame, connect, nil
}

// open logs the client in, and dials its gateway.
func (s *Server) open(ctx context.Context, origin accept.Origin, connect *wire.Connect, connected time.Time) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.loginTimeout)
	defer cancel()
	p, err := login.Check(ctx, s.cfg.Auth, origin, connect)
	if err != nil {
		return nil, err
	}
	origin.LoggedIn()
	client := hop.Client{
		Protocol: hop.Pulsar, Principal: roster.Vouch(s.cfg.Auth, p), Remote: origin.Remote,
		Entrance: s.cfg.Entrances[origin.Listener], Connected: connected,
	}
	if connect.ProxyToBrokerURL == "" {
		conn, _, err := s.cfg.Roster.DialAny(ctx, client)
		return conn, err
	}
	g := s.find(ctx, connect.ProxyToBrokerURL)
	if g == nil {
		return nil, errors.New("the broker that the client names is no registered gateway; look the topic up again")
	}
	return g.Dial(ctx, client)
}

func (s *Server) find(ctx context.Context, addr string) *roster.Gateway {
	node, ok := login.NodeOf(addr)
	if !ok {
		return nil
	}
	if s.cfg.Roster.State().Gateway(node) == nil {
		ctx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		_ = s.cfg.Roster.Sync(ctx) // without etcd, what is in memory must do
	}
	return s.cfg.Roster.State().Gateway(node)
}

func (s *Server) refuse(client net.Conn, origin accept.Origin, why error) {
	code, reason := wire.ServiceNotReady, "gateway"
	if errors.Is(why, auth.ErrUnauthenticated) {
		code, reason = wire.AuthenticationError, "unauthenticated"
	}
	s.drop(origin, reason, why)
	_ = client.SetWriteDeadline(time.Now().Add(drainTimeout)) // it is closed next, whatever becomes of this
	_, _ = client.Write(new(wire.Codec).Append(nil, &wire.Error{RequestID: math.MaxUint64, Error: code, Message: why.Error()}, 0))
}

func (s *Server) drop(origin accept.Origin, reason string, why error) {
	s.dropped.WithLabelValues(reason).Inc()
	if !errors.Is(why, auth.ErrUnauthenticated) { // which the audit log has, at a bounded rate
		s.cfg.Logger.Info("closed a Pulsar connection", "client", origin.Remote, "reason", why)
	}
}
