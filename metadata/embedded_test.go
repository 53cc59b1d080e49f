package metadata

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"

	"sluice/internal/id"
)

func TestLoneMemberOpensNoPortAndSaysNothing(t *testing.T) {
	var logged bytes.Buffer
	e := startMember(t, EmbeddedConfig{Dir: t.TempDir(), Node: 1, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	s := openStore(t, e)
	if e.port != nil || len(must(e.cfg.etcdConfig(t.Context()))(t).ListenPeerUrls) != 0 || e.ClientAddr() != "" {
		t.Errorf("listening: %v, %v", e.port, e.clientPort)
	}
	succeed(t, e.Close())
	if _, err := s.Bookies(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("a read after Close returned %v", err)
	}
	if text := logged.String(); strings.Contains(text, "level=ERROR") {
		t.Errorf("logged:\n%s", text)
	}
}

func TestLoneMemberRestartsFromAnUncleanDirectory(t *testing.T) {
	dir, crashed := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	began := time.Now()
	e := startMember(t, EmbeddedConfig{Dir: dir, Node: 1})
	s := openStore(t, e)
	t.Log("first start:", time.Since(began))
	before := must(s.NewLedgerID(t.Context()))(t)
	e.server.Backend().ForceCommit() // or the copy could catch half of a commit
	succeed(t, os.CopyFS(crashed, os.DirFS(dir)))

	began = time.Now()
	again := openStore(t, startMember(t, EmbeddedConfig{Dir: crashed, Node: 1}))
	t.Log("restart:", time.Since(began))
	if again.Cluster() != s.Cluster() {
		t.Errorf("cluster %+v came back as %+v", s.Cluster(), again.Cluster())
	}
	if after := must(again.NewLedgerID(t.Context()))(t); after <= before {
		t.Errorf("ledger %d was issued after %d", after, before)
	}
}

func TestDirectoryOfOtherMembersIsRefused(t *testing.T) {
	cfg := EmbeddedConfig{Dir: t.TempDir(), Node: 1}
	succeed(t, startMember(t, cfg).Close())
	cfg.Members = map[id.Node]string{1: freeAddr(t), 2: freeAddr(t), 3: freeAddr(t)}
	if _, err := StartEmbedded(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "a node that runs alone") {
		t.Errorf("got %v", err)
	}
}

func TestBadMembersAreRefused(t *testing.T) {
	for want, members := range map[string]map[id.Node]string{
		"node 1 is not among the members [2]":       {2: "127.0.0.1:0"},
		"member 1: address 127.0.0.1: missing port": {1: "127.0.0.1"},
	} {
		_, err := StartEmbedded(t.Context(), EmbeddedConfig{Dir: t.TempDir(), Node: 1, Members: members})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestWaitForPeersIsLoggedAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	log := slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
		if bytes.Contains(line, []byte("no answer from")) {
			cancel()
		}
	}), nil))
	_, err := StartEmbedded(ctx, EmbeddedConfig{
		Dir: t.TempDir(), Node: 1, ClientAddr: "127.0.0.1:0", Logger: log,
		Members: map[id.Node]string{1: freeAddr(t), 2: freeAddr(t), 3: freeAddr(t)},
	})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "every member says that it is new") {
		t.Errorf("got %v", err)
	}
}

func TestThreeMembersOutliveTheirLeader(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	peers := map[id.Node]string{0: freeAddr(t), 1: freeAddr(t), 2: freeAddr(t)}
	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	members := make([]*Embedded, len(dirs))
	start := func(nodes ...int) {
		var g errgroup.Group
		for _, n := range nodes {
			g.Go(func() error {
				e, err := StartEmbedded(ctx, EmbeddedConfig{Dir: dirs[n], Node: id.Node(n), Members: peers})
				if members[n] = e; err == nil {
					t.Cleanup(func() { succeed(t, e.Close()) })
				}
				return err
			})
		}
		succeed(t, g.Wait())
	}
	start(0, 1, 2)

	leader := 0
	eventually(t, "a member leads", func() bool {
		leader = (leader + 1) % len(members)
		return members[leader].server.Leader() == members[leader].server.MemberID()
	})
	s := openStore(t, members[(leader+1)%len(members)])
	r := must(s.RegisterGateway(ctx, Gateway{Node: 7}, patience, true))(t)
	seen := make(chan Ownership, 16)
	view := must(s.WatchOwnership(ctx, func(o Ownership) { seen <- o }))(t)
	first := <-seen

	members[leader].server.HardStop() // hands nothing over
	began := time.Now()
	succeed(t, s.RegisterBookie(ctx, Bookie{Node: 7}))
	t.Log("failover:", time.Since(began))
	succeed(t, s.retry(ctx, func() error { return r.Renew(ctx) }))
	succeed(t, s.retry(ctx, func() error { return r.GrantSlots(ctx, []Grant{{From: first.Slots[3], To: r.Gateway}}) }))
	succeed(t, view.Sync(ctx))
	if got := (<-seen).Slots[3]; got.Node != 7 || got.Epoch != 1 {
		t.Errorf("the watch showed %+v", got)
	}

	succeed(t, members[leader].Close())
	start(leader)
	if got := must(openStore(t, members[leader]).Bookies(ctx))(t); len(got) != 1 {
		t.Errorf("the old leader reads %v", got)
	}
}

func TestExternalClientFollowsARestartedServer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cfg := EmbeddedConfig{Dir: t.TempDir(), Node: 1, ClientAddr: freeAddr(t)}
	e := startMember(t, cfg)
	s := must(Open(ctx, Config{Cluster: "test", Endpoints: []string{e.ClientAddr()}}))(t)
	defer func() { succeed(t, s.Close()) }()
	r := must(s.RegisterGateway(ctx, Gateway{Node: 2}, patience, true))(t)
	seen := make(chan []Bookie, 16)
	stop := must(s.WatchBookies(ctx, func(b []Bookie) { seen <- b }))(t)
	defer stop()
	if got := <-seen; len(got) != 0 {
		t.Fatalf("a new cluster has bookies %v", got)
	}

	// Its watch misses a write, and the history that it would resume from.
	succeed(t, e.Close())
	e = startMember(t, EmbeddedConfig{Dir: cfg.Dir, Node: 1})
	local := openStore(t, e)
	succeed(t, local.RegisterBookie(ctx, Bookie{Node: 1, ID: 9}))
	succeed(t, e.compact(ctx, int64(putRaw(t, local, "other", nil))))
	succeed(t, e.Close())
	startMember(t, cfg)

	if got := <-seen; len(got) != 1 || got[0].ID != 9 {
		t.Errorf("the watch showed %v", got)
	}
	succeed(t, s.retry(ctx, func() error { return r.Renew(ctx) }))
	succeed(t, r.End(ctx))
	if err := r.Renew(ctx); !errors.Is(err, ErrLeaseEnded) {
		t.Errorf("renewing an ended lease returned %v", err)
	}
}

func TestMaintenanceGivesSpaceBack(t *testing.T) {
	ctx, e := t.Context(), startAlone(t)
	s, server := openStore(t, e), e.server
	var last Revision
	for range 32 {
		last = putRaw(t, s, "churn", make([]byte, 128<<10))
	}
	must(server.Alarm(ctx, &pb.AlarmRequest{
		Action: pb.AlarmRequest_ACTIVATE, MemberID: uint64(server.MemberID()), Alarm: pb.AlarmType_NOSPACE,
	}))(t)
	if err := s.RegisterBookie(ctx, Bookie{Node: 1}); err == nil || !strings.Contains(err.Error(), "space exceeded") {
		t.Fatalf("a write to a full etcd returned %v", err)
	}

	succeed(t, e.compact(ctx, int64(last)))
	succeed(t, e.clearSpaceAlarm(ctx))
	eventually(t, "the file is small again", func() bool {
		putRaw(t, s, "other", nil) // pages are freed by later commits
		server.Backend().ForceCommit()
		succeed(t, e.defragment(0))
		return server.Backend().Size() < 1<<20
	})
}
