package metadata

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"sluice/internal/certs"
	"sluice/internal/id"
)

// rig runs the members of one etcd in this process.
type rig struct {
	*testing.T
	ctx     context.Context
	dir     string
	listed  map[id.Node]string // what a node is started with
	clients map[id.Node]string
	runs    map[id.Node]*memberRun
	nodes   *certs.Nodes // nil without TLS
}

type memberRun struct {
	cancel context.CancelFunc
	done   chan struct{}
	e      *Embedded // with err, set before done closes
	err    error
	stuck  atomic.Pointer[error]
}

func newRig(t *testing.T, nodes ...id.Node) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	r := &rig{t, ctx, t.TempDir(), map[id.Node]string{}, map[id.Node]string{}, map[id.Node]*memberRun{}, nil}
	t.Cleanup(func() {
		r.kill(slices.Collect(maps.Keys(r.runs))...)
		cancel()
	})
	r.list(nodes...)
	return r
}

func (r *rig) list(nodes ...id.Node) {
	r.listed = maps.Clone(r.listed)
	for _, n := range nodes {
		r.listed[n], r.clients[n] = freeAddr(r), freeAddr(r)
	}
}

func (r *rig) config(n id.Node) EmbeddedConfig {
	return EmbeddedConfig{Dir: filepath.Join(r.dir, fmt.Sprint(n)), Cluster: "test", Node: n, Members: r.listed, ClientAddr: r.clients[n], Nodes: r.nodes}
}

func (r *rig) launch(nodes ...id.Node) {
	for _, n := range nodes {
		ctx, cancel := context.WithCancel(r.ctx)
		run, cfg := &memberRun{cancel: cancel, done: make(chan struct{})}, r.config(n)
		cfg.Stuck = func(why error) { run.stuck.Store(&why) }
		r.runs[n] = run
		go func() {
			defer close(run.done)
			run.e, run.err = StartEmbedded(ctx, cfg)
		}()
	}
}

func (r *rig) member(n id.Node) *Embedded {
	r.Helper()
	<-r.runs[n].done
	return must(r.runs[n].e, r.runs[n].err)(r)
}

func (r *rig) start(nodes ...id.Node) {
	r.Helper()
	r.launch(nodes...)
	for _, n := range nodes {
		r.member(n)
	}
}

// kill hands nothing over.
func (r *rig) kill(nodes ...id.Node) {
	for _, n := range nodes {
		run := r.runs[n]
		run.cancel()
		if <-run.done; run.e != nil {
			succeed(r, run.e.stopCallers())
			run.e.server.HardStop()
			succeed(r, run.e.Close())
		}
		delete(r.runs, n)
	}
}

func (r *rig) wipe(nodes ...id.Node) {
	r.kill(nodes...)
	for _, n := range nodes {
		succeed(r, os.RemoveAll(r.config(n).Dir))
	}
}

// idle is a node that says that it is empty, and goes no further.
func (r *rig) idle(n id.Node) *memberPort {
	cfg := r.config(n)
	cfg.Logger = orDiscard(nil)
	return must(openMemberPort(cfg.addr(), cfg, true))(r)
}

func (r *rig) store(n id.Node) *Store {
	r.Helper()
	return must(Open(r.ctx, Config{Cluster: "test", Embedded: r.member(n)}))(r)
}

func (r *rig) leader() (leader id.Node) {
	r.Helper()
	eventually(r, "a member leads", func() bool {
		for _, s := range (caller{r.nodes.Client()}).survey(r.ctx, 0, slices.Collect(maps.Values(r.listed))...) {
			if s.leads() {
				leader = s.Node
			}
		}
		return leader != 0
	})
	return leader
}

// expectVoters waits until s sees just these nodes, all healthy.
func (r *rig) expectVoters(s *Store, nodes ...id.Node) {
	r.Helper()
	eventually(r, fmt.Sprint("the voters are ", nodes), func() bool {
		members, _ := s.Members(r.ctx)
		return slices.EqualFunc(members, nodes, func(m EtcdMember, n id.Node) bool { return m.Node == n && m.votes() })
	})
}

// expectStuck waits for the reason, and checks that the node made no member meanwhile.
func (r *rig) expectStuck(n id.Node, reason string) {
	r.Helper()
	eventually(r, fmt.Sprintf("node %d says %q", n, reason), func() bool {
		why := r.runs[n].stuck.Load()
		return why != nil && *why != nil && strings.Contains((*why).Error(), reason)
	})
	if files := must(os.ReadDir(r.config(n).Dir))(r); len(files) > 0 {
		r.Fatalf("node %d has made %v", n, files)
	}
}

func (r *rig) expectFailure(n id.Node, reason string) {
	r.Helper()
	r.launch(n)
	<-r.runs[n].done
	expectError(r, r.runs[n].err, reason)
}

func expectError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func TestEachMemberInTurnIsWipedWhileLeadingAndRejoins(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	s := r.store(1)
	cluster := s.Cluster()
	succeed(t, s.RegisterBookie(r.ctx, Bookie{Node: 7}))
	for n := id.Node(1); n <= 3; n++ {
		old := r.member(n).server.MemberID()
		if leader := r.member(r.leader()).server; leader.MemberID() != old {
			succeed(t, leader.MoveLeader(r.ctx, uint64(leader.MemberID()), uint64(old)))
		}
		r.wipe(n)
		r.start(n)
		if server := r.member(n).server; server.MemberID() == old || server.IsLearner() || !server.IsIDRemoved(uint64(old)) {
			t.Fatalf("member %v came back as %v, among %+v", old, server.MemberID(), membersOf(server))
		}
		s = r.store(n)
		r.expectVoters(s, 1, 2, 3)
	}
	if got := must(s.Bookies(r.ctx))(t); s.Cluster() != cluster || len(got) != 1 {
		t.Errorf("cluster %v has become %v, with the bookies %v", cluster, s.Cluster(), got)
	}
}

func TestRejoiningSurvivesACrashAtEachStep(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	s := r.store(1)
	// admit goes as far as having node 3 made a learner.
	admit := func() (etcd, member uint64) {
		port := r.idle(3)
		defer port.close()
		succeed(t, s.retry(r.ctx, func() error {
			member = rand.Uint64()
			port.update(func() { port.asked = member })
			return (caller{}).changeMember(r.ctx, r.listed[r.leader()], admitPath, EtcdMember{ID: member, Node: 3, Addr: r.listed[3]})
		}))
		return uint64(r.member(1).server.Cluster().ID()), member
	}
	for step, crash := range map[string]func(){
		"the old member is removed": func() { succeed(t, s.RemoveMember(r.ctx, 3)) },
		"the learner is added":      func() { admit() },
		"its identity is on disk":   func() { succeed(t, memberDir(r.config(3).Dir).join(admit())) },
	} {
		t.Log("a crash once", step)
		r.wipe(3)
		crash()
		r.start(3)
		r.expectVoters(s, 1, 2, 3)
	}

	// A request from before a restart must not remove the member that came of it.
	late := EtcdMember{ID: 99, Node: 3, Addr: r.listed[3]}
	expectError(t, (caller{}).changeMember(r.ctx, r.listed[r.leader()], admitPath, late), "does not find the joining node")

	r.wipe(3)
	succeed(t, memberDir(r.config(3).Dir).join(admit()))
	succeed(t, s.RemoveMember(r.ctx, 3))
	r.expectFailure(3, "node 3 has been removed")
}

func TestWipedMemberCatchesUpFromASnapshot(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	s := r.store(r.leader())
	r.wipe(3)
	const writers = 100
	errs := make(chan error, writers)
	for w := range writers {
		go func() {
			var err error
			for i := 0; i < 2*snapshotEntries/writers && err == nil; i++ {
				_, _, err = s.commit(r.ctx, Txn{Then: []Op{{Kind: OpPut, Key: fmt.Sprint("k/", w)}}})
			}
			errs <- err
		}()
	}
	for range writers {
		succeed(t, <-errs)
	}
	r.start(3)
	if got := must(r.store(3).get(r.ctx, Op{Key: "k/", End: prefixEnd("k/")}))(t); len(got) != writers {
		t.Errorf("it has %d keys of %d", len(got), writers)
	}
}

func TestTooManyWipedMembersSaySoUntilADiskIsBack(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	cluster := r.store(3).Cluster()
	kept := filepath.Join(t.TempDir(), "kept")
	r.kill(2)
	succeed(t, os.Rename(r.config(2).Dir, kept))
	r.wipe(1)
	r.launch(1, 2)
	for _, n := range []id.Node{1, 2} {
		r.expectStuck(n, "etcd needs 2 of its 3 members, and the data of node 1 and node 2 is gone")
	}
	r.wipe(2)
	succeed(t, os.Rename(kept, r.config(2).Dir))
	r.start(2)
	if got := r.store(1).Cluster(); got != cluster {
		t.Errorf("cluster %v has become %v", cluster, got)
	}
}

func TestFoundingSurvivesCrashesAtAnyMoment(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.launch(1, 2, 3)
	seen := map[uint64]bool{}
	// Each round ends as soon as the founding has visibly gone a step further.
	for step, victims := range [][]id.Node{{1}, {1, 2, 3}, {2}, {1, 3}} {
		eventually(t, fmt.Sprint("step ", step), func() bool {
			s, answered := (caller{}).survey(r.ctx, 0, r.listed[1])[r.listed[1]]
			if s.Etcd != 0 {
				seen[s.Etcd] = true
			}
			return answered && !s.Empty && len(s.Members) >= step
		})
		r.kill(victims...)
		r.launch(victims...)
	}
	r.expectVoters(r.store(1), 1, 2, 3)
	for n := range r.listed {
		seen[uint64(r.member(n).server.Cluster().ID())] = true
	}
	if len(seen) != 1 {
		t.Errorf("the clusters %v were announced", seen)
	}
}

func TestFoundingThatWasCutShortBeginsAgain(t *testing.T) {
	dir := memberDir(t.TempDir())
	succeed(t, dir.beginFounding())
	succeed(t, dir.join(1, 1)) // a log without its first entry
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	succeed(t, must(StartEmbedded(ctx, EmbeddedConfig{Dir: string(dir), Node: 1}))(t).Close())

	succeed(t, os.RemoveAll(filepath.Join(string(dir), "member", "wal")))
	_, err := StartEmbedded(ctx, EmbeddedConfig{Dir: string(dir), Node: 1})
	expectError(t, err, "database but not its log")
}

func TestNewClusterWaitsForASecondVoterButNotForAThird(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	defer r.idle(2).close()
	third := r.idle(3)
	r.launch(1)
	r.leader()
	select {
	case <-r.runs[1].done:
		t.Errorf("the founder opened alone: %v", r.runs[1].err)
	case <-time.After(5 * joinPause):
	}
	third.close()
	r.start(3)
	r.expectVoters(r.store(1), 1, 3)
}

func TestEmptyNodeFoundsOnlyWhenEveryMemberIsNew(t *testing.T) {
	listed := map[id.Node]string{1: "a", 2: "b", 3: "c"}
	fresh := func(n id.Node) *memberState { return &memberState{Node: n, Listed: listed, Empty: true} }
	holder := func(n id.Node, etcd, leader uint64) *memberState {
		return &memberState{Node: n, ID: uint64(n), Etcd: etcd, Leader: leader, Applied: etcd, Members: []EtcdMember{
			{Node: 1, Addr: "a"}, {Node: 2, Addr: "b"}, {Node: 3, Addr: "c"},
		}}
	}
	for _, c := range []struct {
		two, three *memberState
		want       string
	}{
		{fresh(2), fresh(3), "found"},
		{fresh(2), nil, "no answer from c"},
		{fresh(2), holder(3, 0, 0), "the cluster exists"}, // its etcd is starting
		{holder(2, 5, 0), nil, "the cluster exists"},
		{holder(2, 5, 3), holder(3, 5, 3), "join c"},
		{nil, holder(3, 5, 3), "join c"},
		{fresh(2), holder(3, 5, 0), "the data of node 1 and node 2 is gone"},
		{holder(2, 5, 2), holder(3, 6, 3), "two different clusters"},
		{fresh(2), &memberState{Cluster: "west", Empty: true}, `cluster "west"`},
		{fresh(2), &memberState{Node: 3, Empty: true, Listed: map[id.Node]string{3: "c"}}, "needs one list"},
		{fresh(2), fresh(2), "needs one list"},
	} {
		states := map[string]memberState{}
		for addr, s := range map[string]*memberState{"b": c.two, "c": c.three} {
			if s != nil {
				states[addr] = *s
			}
		}
		got := "found"
		if leader, err := chooseEntry(EmbeddedConfig{Node: 1, Members: listed}, []string{"b", "c"}, states); err != nil {
			got = err.Error()
		} else if leader != "" {
			got = "join " + leader
		}
		if !strings.Contains(got, c.want) || c.want == "found" && got != "found" {
			t.Errorf("%+v: got %q, want %q", states, got, c.want)
		}
	}
	_, err := chooseEntry(EmbeddedConfig{Node: 2, Members: listed}, []string{"a", "c"}, map[string]memberState{"a": *fresh(1), "c": *fresh(3)})
	expectError(t, err, "node 1 has yet to found")
}

func TestEmptyNodeAsksAMemberThatCallsItThoughUnlisted(t *testing.T) {
	r := newRig(t, 1, 2) // node 2 is down, so that node 1 is still empty when the call comes
	unlisted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(memberState{Cluster: "test", Node: 9, Listed: r.listed, Etcd: 5, Applied: 1, Members: []EtcdMember{
			{Node: 1, Addr: r.listed[1]}, {Node: 9, Addr: r.listed[2]},
		}})
	}))
	defer unlisted.Close()
	r.launch(1)
	eventually(t, "the call is answered", func() bool {
		return raftCall(r, r.listed[1], "X-PeerURLs", unlisted.URL, nil) == http.StatusServiceUnavailable
	})
	r.expectStuck(1, "the data of node 1 is gone")
}

func raftCall(r *rig, addr, header, value string, body []byte) (status int) {
	req := must(http.NewRequestWithContext(r.ctx, http.MethodPost, "http://"+addr+"/raft", bytes.NewReader(body)))(r)
	req.Header.Set(header, value)
	req.Header.Set("X-Etcd-Cluster-ID", types.ID((caller{}).survey(r.ctx, 0, addr)[addr].Etcd).String())
	req.Header.Set("X-Server-Version", version.Version)
	req.Header.Set("X-Min-Cluster-Version", version.MinClusterVersion)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestMemberThatMissedAReplacementIsNotToldThatItWasRemoved(t *testing.T) {
	r := newRig(t, 1, 2)
	r.start(1, 2)
	from := r.member(2).server.MemberID()
	toOldID := must(proto.Marshal(&raftpb.Message{From: new(uint64(from)), To: new(uint64(99))}))(t)
	// A sender that gets 403 takes itself for removed, and stops.
	if got := raftCall(r, r.listed[1], "X-Server-From", from.String(), toOldID); got != http.StatusInternalServerError {
		t.Errorf("a message to an old id got %d", got)
	}
}

func TestNodesThatRanApartDoNotPassForOneCluster(t *testing.T) {
	r := newRig(t, 1, 2)
	both := r.listed
	for n, addr := range both {
		r.listed = map[id.Node]string{n: addr}
		r.launch(n)
	}
	r.member(1)
	r.member(2)
	r.kill(2)
	r.listed = both
	r.expectFailure(2, "two different clusters")
	r.list(2)
	r.expectFailure(2, "not of the member at "+r.listed[2])
}

func TestJoinerCannotTakeARunningNodesIDOrAnothersAddress(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	twin := EmbeddedConfig{Dir: t.TempDir(), Cluster: "test", Node: 3, Members: map[id.Node]string{1: r.listed[1], 3: freeAddr(t)}}
	_, err := StartEmbedded(r.ctx, twin)
	expectError(t, err, "node 3 is already running")

	r.kill(3)
	_, err = StartEmbedded(r.ctx, EmbeddedConfig{Dir: t.TempDir(), Cluster: "test", Node: 4, Members: map[id.Node]string{1: r.listed[1], 4: r.listed[3]}})
	expectError(t, err, "is the address of node 3")

	// Once node 3 is down it may come back elsewhere, and its old directory is then refused.
	defer must(StartEmbedded(r.ctx, twin))(t).Close()
	r.launch(3)
	if <-r.runs[3].done; !errors.Is(r.runs[3].err, ErrMemberRemoved) {
		t.Errorf("the old member started with %v", r.runs[3].err)
	}
}
