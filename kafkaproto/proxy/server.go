// Package proxy serves Kafka clients as one broker, in front of every gateway.
//
// It cannot show each gateway as a broker of its own, since they would share an
// address: librdkafka before 2.10 takes such brokers for one. So it sends each part
// of a request to its owner, and joins the replies. routes.go says how, for each API.
//
//	client -> reader -> a link to each gateway -> responder -> client
//
// The reader sends a request on, and queues the rest of the work for the responder.
//
// Invariants:
//  1. No gateway is dialled for a client that has no principal.
//  2. A link serves one client connection, whose age its gateway knows.
//  3. Any request but Produce runs alone, and replies leave in the order of their requests.
//  4. A batch never overtakes an earlier one for its partition: see order.go.
//  5. What became of a record, an offset or a transaction is only ever a gateway's
//     word. If a link dies owing a reply, the client's connection is closed.
//  6. Beyond a few kilobytes for each connection, requests and replies are
//     reserved against a budget, and whoever sits on memory that others want loses it.
package proxy

import (
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/roster"
	"sluice/internal/accept"
	"sluice/internal/budget"
	"sluice/internal/hop"
	"sluice/kafkaproto"
)

// Config is what a Server needs. Only Metrics may be left out.
type Config struct {
	Roster *roster.Roster
	Auth   *auth.Authority
	// Entrances says, by the name of a listener, what its clients are told.
	Entrances map[string]hop.Entrance
	// RequestMemory bounds the bytes of requests and replies in flight.
	RequestMemory  int64
	MaxConnections int
	Logger         *slog.Logger
	Metrics        prometheus.Registerer
}

// timeouts are how long a server bears with clients and gateways.
type timeouts struct {
	login    time.Duration
	idle     time.Duration
	stall    time.Duration // inside a frame, or waiting for memory
	patience time.Duration // the same, with memory that others want
	drain    time.Duration // for the replies that a closing connection is owed
	failover time.Duration // for a slot to get an owner that can be reached
	sync     time.Duration // for news from etcd
	refusal  time.Duration // for a producer to send a refused batch again
}

// Server is a proxy's Kafka port.
type Server struct {
	cfg      Config
	codec    kafkaproto.Codec
	routes   map[kmsg.Key]route
	timeouts timeouts
	acceptor *accept.Acceptor
	dropped  *prometheus.CounterVec

	// The budgets are apart for the reason that a gateway's are.
	produceMemory, controlMemory, replyMemory *budget.Budget
	tenants                                   tenants
}

// New makes a server. It must be closed before its roster.
func New(cfg Config) *Server {
	s := &Server{
		cfg: cfg, codec: kafkaproto.NewCodec(), routes: newRoutes(),
		timeouts: timeouts{
			login: accept.LoginTimeout, idle: 10 * time.Minute, stall: time.Minute, patience: 3 * time.Second,
			drain: time.Second, failover: 2 * time.Second, sync: 2 * time.Second, refusal: 2 * time.Second,
		},
		produceMemory: budget.New(cfg.RequestMemory / 8 * 3),
		controlMemory: budget.New(cfg.RequestMemory / 8),
		replyMemory:   budget.New(cfg.RequestMemory / 2),
	}
	s.tenants.limit, s.tenants.byName = s.produceMemory.Limit()/4, map[string]*tenant{}
	metrics := promauto.With(cfg.Metrics)
	s.dropped = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_proxy_kafka_dropped_total", Help: "Kafka connections that the proxy ended, by reason.",
	}, []string{"reason"})
	s.acceptor = accept.New(accept.Config{
		Protocol: "Kafka", Limit: cfg.MaxConnections, MustLogIn: cfg.Auth.Enforced(), Logger: cfg.Logger,
		Serve:   func(conn net.Conn, origin accept.Origin) { newSession(s, conn, origin).run() },
		Refused: func() { s.dropped.WithLabelValues("limit").Inc() },
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_proxy_kafka_connections", Help: "Open connections of Kafka clients."},
		func() float64 { return float64(s.acceptor.Connections()) })
	return s
}

// Serve accepts connections until Close, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error { return s.acceptor.Serve(l) }

// Close stops reading requests, gives those in flight a moment to be answered,
// and closes every connection.
func (s *Server) Close() error {
	s.acceptor.Stop()
	s.acceptor.Wait()
	return nil
}
