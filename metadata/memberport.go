package metadata

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"

	"sluice/internal/accept"
	"sluice/internal/id"
)

// Our routes on a member's port. All else there is etcd's.
const (
	statePath   = "/sluice/v1/state"
	admitPath   = "/sluice/v1/admit"
	promotePath = "/sluice/v1/promote"
	removePath  = "/sluice/v1/remove"

	askTimeout    = 2 * time.Second
	changeTimeout = 5 * time.Second
	maxCallBytes  = 64 << 10
	maxMembers    = 9
)

// memberState is what a node says of itself on its member's port.
type memberState struct {
	Cluster string             `json:"cluster"`
	Node    id.Node            `json:"node"`
	Listed  map[id.Node]string `json:"listed"`
	// Empty is true while the node has no raft log, and so belongs to no cluster.
	Empty bool `json:"empty"`
	// ID is the member's, or the one that an empty node has asked to join under.
	ID uint64 `json:"id"`

	// The rest is zero unless etcd runs.
	Etcd    uint64       `json:"etcd"` // etcd's id for its cluster
	Leader  uint64       `json:"leader"`
	Applied uint64       `json:"applied"`
	Members []EtcdMember `json:"members"`
	// Removed says that the member who asked has been removed.
	Removed bool `json:"removed"`
}

func (s memberState) leads() bool { return s.Leader != 0 && s.Leader == s.ID }

// memberPort is where members reach each other. It opens before etcd does, so
// that a node can say that it is empty.
type memberPort struct {
	caller
	cfg      EmbeddedConfig
	log      *slog.Logger
	http     *http.Server
	served   chan struct{}
	changing chan struct{} // held for a change of members: raft drops a second one

	mu      sync.Mutex
	empty   bool
	asked   uint64
	callers map[string]bool // members that sent raft's traffic here while it was empty
	server  *etcdserver.EtcdServer
	etcd    http.Handler
}

func openMemberPort(addr string, cfg EmbeddedConfig, empty bool) (*memberPort, error) {
	l, err := transport.NewListenerWithOpts(addr, "http", transport.WithTimeout(rafthttp.ConnReadTimeout, rafthttp.ConnWriteTimeout))
	if err != nil {
		return nil, err
	}
	if cfg.Nodes != nil {
		l = tls.NewListener(l, cfg.Nodes.Server())
	}
	p := &memberPort{
		caller: caller{cfg.Nodes.Client()}, cfg: cfg, log: cfg.Logger, served: make(chan struct{}), changing: make(chan struct{}, 1),
		empty: empty, callers: map[string]bool{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statePath, func(w http.ResponseWriter, r *http.Request) {
		asker, _ := strconv.ParseUint(r.FormValue("asker"), 10, 64) // zero is nobody
		_ = json.NewEncoder(w).Encode(p.state(asker))               // fails only if the caller has gone
	})
	mux.Handle("POST "+admitPath, p.asLeader(p.admit))
	mux.Handle("POST "+promotePath, p.asLeader(p.promote))
	mux.Handle("POST "+removePath, p.asLeader(p.remove))
	mux.HandleFunc("/", p.serveEtcd)
	p.http = &http.Server{
		Handler: mux, ReadHeaderTimeout: accept.LoginTimeout, ReadTimeout: 5 * time.Minute, ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
	}
	go func() {
		defer close(p.served)
		if err := p.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			p.log.Error("the etcd member's port has failed", "error", err)
		}
	}()
	return p, nil
}

func (p *memberPort) close() {
	_ = p.http.Close() // can fail only to close the listener
	<-p.served
}

// update changes the fields under mu.
func (p *memberPort) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *memberPort) attach(server *etcdserver.EtcdServer) {
	handler := etcdhttp.NewPeerHandler(server.Logger(), server)
	p.update(func() { p.server, p.etcd = server, handler })
}

// running returns nils before etcd has started, and once it stops.
func (p *memberPort) running() (*etcdserver.EtcdServer, http.Handler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server == nil {
		return nil, nil
	}
	select {
	case <-p.server.StoppingNotify():
		return nil, nil
	default:
		return p.server, p.etcd
	}
}

func (p *memberPort) state(asker uint64) memberState {
	s := memberState{Cluster: p.cfg.Cluster, Node: p.cfg.Node, Listed: p.cfg.Members}
	p.update(func() { s.Empty, s.ID = p.empty, p.asked })
	if server, _ := p.running(); server != nil {
		s.ID, s.Etcd, s.Leader = uint64(server.MemberID()), uint64(server.Cluster().ID()), server.Lead()
		s.Applied, s.Members, s.Removed = server.AppliedIndex(), membersOf(server), server.IsIDRemoved(asker)
	}
	return s
}

func (p *memberPort) heardFrom() (addrs []string) {
	p.update(func() { addrs = slices.Collect(maps.Keys(p.callers)) })
	return addrs
}

func (p *memberPort) serveEtcd(w http.ResponseWriter, r *http.Request) {
	server, etcd := p.running()
	if server == nil {
		p.update(func() {
			addr, ok := strings.CutPrefix(r.Header.Get("X-PeerURLs"), "http://")
			if ok && p.empty && len(p.callers) < maxMembers {
				p.callers[addr] = true
			}
		})
		http.Error(w, "etcd is not running here", http.StatusServiceUnavailable)
		return
	}
	etcd.ServeHTTP(w, r)
}
