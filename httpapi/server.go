// Package httpapi is a node's HTTP port: probes, metrics, status and administration.
//
//	/healthz         200 while the process runs
//	/readyz          200 while the node serves, else 503 with the reason
//	/metrics         Prometheus's text format
//	/api/v1/status   the cluster as this node sees it, in JSON
//	/api/v1/members  etcd's members
//	/api/v1/         ledgers, tiers and disk classes
//	/admin/          Pulsar's admin REST API
//	/lookup/         Pulsar's lookup of a partition's owner
//	/debug/pprof/    Go's profiles, if asked for
//
// Invariants:
//  1. Every route answers from before the node has started until it has stopped.
//  2. Connections, headers and the time that a client may take are all bounded.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/client"
	"sluice/httpapi/internal/admin"
	"sluice/metadata"
)

const (
	maxConnections = 1024
	maxHeaderBytes = 32 << 10
	maxScrapes     = 8

	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second // a profile extends its own
	idleTimeout  = 2 * time.Minute
	nodeTimeout  = 5 * time.Second
	drainTimeout = time.Second
)

// Node is what the routes report on.
type Node interface {
	// Ready says why the node does not serve now.
	Ready(context.Context) error
	Status(context.Context) (Status, error)
}

// Config configures a Server.
type Config struct {
	Node Node
	// Admin returns nils while the node has no gateway. If it is nil itself, that is always.
	Admin func() (*gateway.Gateway, *client.Client)
	// Metadata says why if the node has no store yet. If it is nil, there are no routes for members.
	Metadata func() (*metadata.Store, error)
	// Auth returns nil while the node is starting. If it is nil itself, there is no authority.
	Auth func() *auth.Authority
	// Enforce makes callers prove who they are, so that only the probes answer until there is an authority.
	Enforce   bool
	Metrics   prometheus.Gatherer
	Profiling bool
	Logger    *slog.Logger // may be nil
}

// Server serves the routes.
type Server struct {
	node Node
	http *http.Server
}

// New makes a server that does not yet listen.
func New(cfg Config) *Server {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Admin == nil {
		cfg.Admin = func() (*gateway.Gateway, *client.Client) { return nil, nil }
	}
	errorLog := slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn)
	mux := http.NewServeMux()
	s := &Server{node: cfg.Node, http: &http.Server{
		Handler:        mux,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       errorLog,
	}}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.HandleFunc("GET "+StatusPath, s.status)
	mux.Handle("GET /metrics", promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{
		ErrorLog:            errorLog,
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	}))
	pulsar := admin.New(admin.Config{Core: cfg.Admin, Version: s.version, Logger: cfg.Logger})
	mux.Handle("/admin/", pulsar)
	mux.Handle("/lookup/", pulsar)
	mux.Handle("/api/v1/", pulsar)
	if cfg.Metadata != nil {
		mux.HandleFunc("GET "+MembersPath, members{cfg.Metadata}.list)
		mux.HandleFunc("DELETE "+MembersPath+"/{node}", members{cfg.Metadata}.remove)
	}
	if cfg.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return s
}

// Serve answers on l until Close, after which it returns nil.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(netutil.LimitListener(l, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives the requests in flight a moment to finish, then ends every connection.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	return s.http.Close()
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), nodeTimeout)
	defer cancel()
	if err := s.node.Ready(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) version(ctx context.Context) (string, error) {
	status, err := s.node.Status(ctx)
	return status.Version, err
}
