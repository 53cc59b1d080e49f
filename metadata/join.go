package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	joinPause = 50 * time.Millisecond
	// listenFirst is how long a founder listens for members that its list lacks.
	// etcd dials a missing member ten times a second.
	listenFirst = 300 * time.Millisecond
)

// A stuckError is a reason to wait that only an operator can remove. The node
// stays up, since its peers need its answers to see the same.
type stuckError struct{ error }

func stuck(format string, args ...any) error { return stuckError{fmt.Errorf(format, args...)} }

// enter returns once an empty node is to found the cluster, or has been admitted
// to it and has its new identity on disk.
func (e *Embedded) enter(ctx context.Context) (found bool, err error) {
	known := map[string]bool{}
	for _, addr := range e.cfg.Members {
		known[addr] = true
	}
	for opened := time.Now(); ; {
		listened := time.Since(opened) >= listenFirst
		for _, addr := range e.port.heardFrom() {
			known[addr] = true
		}
		delete(known, e.cfg.addr())
		addrs := slices.Sorted(maps.Keys(known))
		states, distrusted := e.port.canvass(ctx, 0, addrs...)
		fatal, mismatch := distrusted.verdict(len(addrs) + 1)
		if fatal {
			return false, mismatch
		}
		for _, s := range states {
			for _, m := range s.Members { // the leader may be one that is not listed
				known[m.Addr] = true
			}
		}
		leader, err := chooseEntry(e.cfg, addrs, states)
		switch {
		case err == nil && leader == "" && listened:
			e.log.Info("founding the cluster, as every listed member is new")
			e.port.update(func() { e.port.empty = false })
			return true, nil
		case err == nil && leader != "":
			joiner := EtcdMember{ID: rand.Uint64() | 1, Node: e.cfg.Node, Addr: e.cfg.addr()}
			e.port.update(func() { e.port.asked = joiner.ID })
			if err = e.port.changeMember(ctx, leader, admitPath, joiner); err == nil {
				e.log.Info("joining etcd as a learner", "leader", states[leader].Node)
				e.port.update(func() { e.port.empty = false })
				return false, memberDir(e.cfg.Dir).join(states[leader].Etcd, joiner.ID)
			}
			if _, refused := errors.AsType[MemberRefusedError](err); refused {
				return false, fmt.Errorf("cannot join etcd: %w", err)
			}
		}
		if err := e.pause(ctx, cmp.Or(mismatch, err, errors.New("listening for other members"))); err != nil {
			return false, err
		}
	}
}

// chooseEntry decides what an empty node does, from the states of those at addrs
// that answered: join through a leader, found the cluster (no leader and no
// error), or wait for the reason given.
func chooseEntry(cfg EmbeddedConfig, addrs []string, states map[string]memberState) (leader string, err error) {
	var silent, holders []string
	var running memberState
	for _, addr := range addrs {
		s, answered := states[addr]
		switch {
		case !answered:
			silent = append(silent, addr)
		case s.Cluster != cfg.Cluster:
			return "", stuck("%s is a node of cluster %q, not of %q", addr, s.Cluster, cfg.Cluster)
		case s.Etcd != 0 && running.Etcd != 0 && s.Etcd != running.Etcd:
			return "", stuck("nodes %d and %d hold the metadata of two different clusters; stop the one that does not belong", running.Node, s.Node)
		case !s.Empty:
			holders = append(holders, addr)
			if s.Etcd != 0 {
				running = s
			}
			if s.leads() {
				leader = addr
			}
		}
	}
	switch {
	case leader != "":
		return leader, nil
	case len(holders) > 0:
		all := maps.Clone(states)
		all[cfg.addr()] = memberState{Empty: true}
		return "", cmp.Or(lostQuorum(all), fmt.Errorf("the cluster exists, at %s, and has no leader to admit this node", strings.Join(holders, ", ")))
	case len(silent) > 0:
		return "", fmt.Errorf("a cluster is founded only when every member says that it is new, and there is no answer from %s", strings.Join(silent, ", "))
	}
	for _, node := range slices.Sorted(maps.Keys(cfg.Members)) {
		// With one list there is one founder.
		if s := states[cfg.Members[node]]; node != cfg.Node && (s.Node != node || !maps.Equal(s.Listed, cfg.Members)) {
			return "", stuck("node %d, at %s, lists the members %v and this node lists %v; a new cluster needs one list", s.Node, cfg.Members[node], s.Listed, cfg.Members)
		}
	}
	if founder := slices.Min(slices.Collect(maps.Keys(cfg.Members))); founder != cfg.Node {
		return "", fmt.Errorf("node %d has yet to found the cluster", founder)
	}
	return "", nil
}

// lostQuorum says so if the voters that still have their data are too few ever to elect a leader.
func lostQuorum(states map[string]memberState) error {
	var latest memberState
	for _, s := range states {
		if s.Applied > latest.Applied {
			latest = s
		}
	}
	voters := slices.DeleteFunc(slices.Clone(latest.Members), func(m EtcdMember) bool { return m.Learner })
	wiped := slices.DeleteFunc(slices.Clone(voters), func(m EtcdMember) bool { return !states[m.Addr].Empty })
	if len(wiped) == 0 || len(voters)-len(wiped) >= majority(len(voters)) {
		return nil
	}
	return stuck("etcd needs %d of its %d members, and the data of %s is gone; going on could lose acknowledged writes, so start them on the data directories that they had",
		majority(len(voters)), len(voters), nameMembers(wiped))
}

// pause waits before the next try, and now and then says why.
func (e *Embedded) pause(ctx context.Context, why error) error {
	if ctx.Err() == nil {
		e.explain(why)
	}
	select {
	case <-time.After(joinPause):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for etcd: %w: %w", why, context.Cause(ctx))
	}
}

func (e *Embedded) explain(why error) {
	_, isStuck := errors.AsType[stuckError](why)
	if isStuck {
		e.cfg.Stuck(why)
	} else {
		e.cfg.Stuck(nil)
	}
	if time.Now().Before(e.nextReminder) {
		return
	}
	e.nextReminder = time.Now().Add(waitLogInterval)
	if isStuck {
		e.log.Error("etcd cannot start", "reason", why)
	} else {
		e.log.Info("waiting for etcd", "reason", why)
	}
}

// awaitQuorum waits until the member has caught up with a leader.
func (e *Embedded) awaitQuorum(ctx context.Context) error {
	server := e.server
	look := time.NewTicker(time.Second)
	defer look.Stop()
	for {
		select {
		case <-server.ReadyNotify():
			return nil
		case <-server.StoppingNotify():
			return e.removed()
		case <-ctx.Done():
			return fmt.Errorf("waiting for etcd: %w: %w", e.noQuorum(), context.Cause(ctx))
		case <-look.C:
		}
		if e.port == nil {
			continue
		}
		addrs := slices.Collect(maps.Values(e.cfg.Members))
		for _, m := range membersOf(server) {
			addrs = append(addrs, m.Addr)
		}
		addrs = slices.Compact(slices.Sorted(slices.Values(addrs)))
		states, distrusted := e.port.canvassUntil(ctx, server.ReadyNotify(), uint64(server.MemberID()), addrs)
		fatal, mismatch := distrusted.verdict(len(addrs))
		if fatal {
			return mismatch
		}
		for _, s := range states {
			if s.Removed { // a learner that never caught up has no other way to learn it
				return e.removed()
			}
		}
		e.explain(cmp.Or(mismatch, lostQuorum(states), e.noQuorum()))
	}
}

// canvassUntil is a canvass that a hung peer cannot prolong once done is closed.
func (c caller) canvassUntil(ctx context.Context, done <-chan struct{}, asker uint64, addrs []string) (states map[string]memberState, d distrust) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		states, d = c.canvass(ctx, asker, addrs...)
	}()
	select {
	case <-ended:
	case <-done:
		cancel()
		<-ended
	}
	return states, d
}

func (e *Embedded) noQuorum() error {
	if voters := e.voters(); voters > 0 {
		return fmt.Errorf("a quorum is %d of %d members", majority(voters), voters)
	}
	return errors.New("no leader has called this learner")
}

func (e *Embedded) voters() (n int) {
	for _, m := range e.server.Cluster().Members() {
		if !m.IsLearner {
			n++
		}
	}
	return n
}

// awaitVote has a learner promoted. It then holds a new cluster back until most
// of the listed members vote, so that no record rests on the founder's disk alone.
func (e *Embedded) awaitVote(ctx context.Context) error {
	server := e.server
	for {
		self := server.Cluster().Member(server.MemberID())
		if running, _ := e.port.running(); running == nil || self == nil {
			return e.removed()
		}
		var why error
		switch needed := majority(len(e.cfg.Members)); {
		case self.IsLearner:
			why = errors.New("this learner has yet to be promoted")
			if leader := server.Cluster().Member(server.Leader()); leader != nil {
				why = cmp.Or(e.port.changeMember(ctx, peerAddr(leader.PeerURLs), promotePath, EtcdMember{ID: uint64(self.ID)}), why)
			}
		case e.voters() < needed && server.KV().Rev() <= 1:
			why = fmt.Errorf("a new cluster opens when %d of its %d members have joined", needed, len(e.cfg.Members))
		default:
			return nil
		}
		if err := e.pause(ctx, why); err != nil {
			return err
		}
	}
}

// checkIdentity refuses a directory that was made for another place. etcd would
// ignore the configuration, and nodes that once ran apart would each go on as a
// cluster of their own. Until the member is ready its list may be incomplete.
func (e *Embedded) checkIdentity(ctx context.Context) error {
	server, cfg := e.server, e.cfg
	if server.IsIDRemoved(uint64(server.MemberID())) {
		return e.removed()
	}
	describe := func(addr string) string {
		if addr == lonePeer {
			return "a node that runs alone"
		}
		return "the member at " + addr
	}
	strangers := slices.Collect(maps.Values(cfg.Members))
	for _, m := range membersOf(server) {
		if m.ID == uint64(server.MemberID()) && m.Addr != cfg.addr() {
			return fmt.Errorf("%s holds the metadata of %s, not of %s: start it as before, or use another directory",
				cfg.Dir, describe(m.Addr), describe(cfg.addr()))
		}
		strangers = slices.DeleteFunc(strangers, func(addr string) bool { return addr == m.Addr })
	}
	for addr, s := range (caller{cfg.Nodes.Client()}).survey(ctx, 0, strangers...) {
		if s.Etcd != 0 && s.Etcd != uint64(server.Cluster().ID()) {
			return fmt.Errorf("%s and node %d, at %s, hold the metadata of two different clusters: a node joins another's only with an empty directory",
				cfg.Dir, s.Node, addr)
		}
	}
	return nil
}
