package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

var errNotLeader = errors.New("this member does not lead")

// MemberRefusedError is a change of etcd's members that trying again will not bring about.
type MemberRefusedError string

func (e MemberRefusedError) Error() string { return string(e) }

func refuseMember(format string, args ...any) error {
	return MemberRefusedError(fmt.Sprintf(format, args...))
}

// asLeader serves a change to one member. The leader makes them one at a time,
// each on a list of members that it knows to be the latest.
func (p *memberPort) asLeader(change func(context.Context, *etcdserver.EtcdServer, EtcdMember) error) http.Handler {
	run := func(ctx context.Context, m EtcdMember) error {
		select {
		case p.changing <- struct{}{}:
			defer func() { <-p.changing }()
		case <-ctx.Done():
			return ctx.Err()
		}
		server, _ := p.running()
		if server == nil || server.Leader() != server.MemberID() {
			return errNotLeader
		}
		if err := server.LinearizableReadNotify(ctx); err != nil {
			return err
		}
		return change(ctx, server, m)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m EtcdMember
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCallBytes)).Decode(&m); err != nil || m.ID == 0 {
			http.Error(w, "the body is not a member", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), changeTimeout)
		defer cancel()
		err := run(ctx, m)
		if _, refused := errors.AsType[MemberRefusedError](err); refused {
			http.Error(w, err.Error(), http.StatusConflict)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "{}")
		}
	})
}

// admit makes an empty node a learner, in place of the member that it once was.
func (p *memberPort) admit(ctx context.Context, server *etcdserver.EtcdServer, joiner EtcdMember) error {
	members := membersOf(server)
	if i := slices.IndexFunc(members, func(m EtcdMember) bool { return m.Addr == joiner.Addr && m.Node != joiner.Node }); i >= 0 {
		return refuseMember("%s is the address of node %d; remove that member first, or use another address", joiner.Addr, members[i].Node)
	}
	old, replaces := findMember(members, joiner.Node)
	addrs := []string{joiner.Addr}
	if replaces {
		addrs = append(addrs, old.Addr)
	}
	// Calling back shows that the address works, and that the request is not a
	// late one, from before a restart, which would remove a working member.
	states := p.survey(ctx, 0, addrs...)
	switch back, there := states[joiner.Addr], states[old.Addr]; {
	case !back.Empty || back.ID != joiner.ID || back.Cluster != p.cfg.Cluster:
		return fmt.Errorf("the leader, node %d, does not find the joining node at %s", p.cfg.Node, joiner.Addr)
	case replaces && there.ID == old.ID && !there.Empty:
		return refuseMember("node %d is already running, at %s; give this node another id", old.Node, old.Addr)
	case !replaces && len(members) >= maxMembers:
		return refuseMember("etcd already has %d members, which is the most", len(members))
	}
	if replaces {
		if _, err := server.RemoveMember(ctx, old.ID); err != nil {
			return err
		}
	}
	_, err := server.AddMember(ctx, membership.Member{
		ID:             types.ID(joiner.ID),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{"http://" + joiner.Addr}, IsLearner: true},
		Attributes:     membership.Attributes{Name: memberName(joiner.Node)},
	})
	if err == nil {
		p.log.Info("admitted a learner to etcd", "node", joiner.Node, "addr", joiner.Addr, "replaces", replaces)
	}
	return err
}

// promote gives a learner its vote. etcd refuses until it has caught up.
func (p *memberPort) promote(ctx context.Context, server *etcdserver.EtcdServer, learner EtcdMember) error {
	if m := server.Cluster().Member(types.ID(learner.ID)); m != nil && !m.IsLearner {
		return nil
	}
	_, err := server.PromoteMember(ctx, learner.ID)
	return err
}

// remove takes a member out, if those that stay have a quorum.
func (p *memberPort) remove(ctx context.Context, server *etcdserver.EtcdServer, leaver EtcdMember) error {
	if server.IsIDRemoved(leaver.ID) {
		return nil
	}
	members := membersOf(server)
	p.probeEmbedded(ctx, members)
	if err := checkRemoval(members, leaver); err != nil {
		return err
	}
	if leaver.ID == uint64(server.MemberID()) {
		// The others would otherwise have to notice that it has gone.
		heir := slices.IndexFunc(members, func(m EtcdMember) bool { return m.votes() && m.ID != leaver.ID })
		if err := server.MoveLeader(ctx, leaver.ID, members[heir].ID); err != nil {
			return err
		}
		return errNotLeader
	}
	_, err := server.RemoveMember(ctx, leaver.ID)
	if err == nil {
		p.log.Info("removed a member from etcd", "node", leaver.Node)
	}
	return err
}

func checkRemoval(members []EtcdMember, leaver EtcdMember) error {
	var voters, up int
	var down []EtcdMember
	for _, m := range members {
		if m.ID == leaver.ID || m.Learner {
			continue
		}
		if voters++; m.Healthy {
			up++
		} else {
			down = append(down, m)
		}
	}
	switch {
	case voters == 0:
		return refuseMember("node %d is etcd's only voting member", leaver.Node)
	case up < majority(voters):
		return refuseMember("without node %d, etcd would need %d of %d members and have %d; first start or remove %s",
			leaver.Node, majority(voters), voters, up, nameMembers(down))
	}
	return nil
}
