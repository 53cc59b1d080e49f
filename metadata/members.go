package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"

	"sluice/internal/id"
)

const (
	memberPrefix   = "sluice-node-"
	followInterval = 2 * time.Second
)

// ErrNoMember is returned for a node that is not a member of the embedded etcd.
var ErrNoMember = errors.New("is not a member of etcd")

// EtcdMember is one of etcd's members.
type EtcdMember struct {
	ID   uint64  `json:"id"`   // etcd's; a node gets a new one each time that it joins
	Node id.Node `json:"node"` // zero in an external etcd
	Name string  `json:"name"`
	// Addr is where the other members reach it. It is empty for one that runs alone.
	Addr    string `json:"addr"`
	Learner bool   `json:"learner"`

	Leader bool `json:"-"`
	// Healthy is true if it answers and has a leader.
	Healthy bool `json:"-"`

	embedded   bool
	clientURLs []string
}

func (m EtcdMember) votes() bool { return m.Healthy && !m.Learner }

// endpoints are where a client on any machine can use the member. A loopback
// address on a member that is elsewhere would lead to some other server.
func (m EtcdMember) endpoints() []string {
	if m.Learner || isLoopback(strings.TrimPrefix(peerAddr(m.clientURLs), "https://")) && !isLoopback(m.Addr) {
		return nil
	}
	return m.clientURLs
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr) // empty for a bad address
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func majority(voters int) int { return voters/2 + 1 }

func memberName(node id.Node) string { return fmt.Sprint(memberPrefix, node) }

func peerAddr(urls []string) string { return strings.TrimPrefix(strings.Join(urls, ","), "http://") }

func newMember(member uint64, name string, peerURLs []string, learner bool) EtcdMember {
	m := EtcdMember{ID: member, Name: name, Addr: peerAddr(peerURLs), Learner: learner}
	if digits, ours := strings.CutPrefix(name, memberPrefix); ours {
		node, err := strconv.ParseInt(digits, 10, 32)
		m.Node, m.embedded = id.Node(node), err == nil
	}
	return m
}

func sortMembers(members []EtcdMember) []EtcdMember {
	slices.SortFunc(members, func(a, b EtcdMember) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name)) })
	return members
}

func membersOf(server *etcdserver.EtcdServer) (members []EtcdMember) {
	for _, m := range server.Cluster().Members() {
		members = append(members, newMember(uint64(m.ID), m.Name, m.PeerURLs, m.IsLearner))
	}
	return sortMembers(members)
}

func findMember(members []EtcdMember, node id.Node) (EtcdMember, bool) {
	if i := slices.IndexFunc(members, func(m EtcdMember) bool { return m.Node == node }); i >= 0 {
		return members[i], true
	}
	return EtcdMember{}, false
}

func anyEmbedded(members []EtcdMember) bool {
	return slices.ContainsFunc(members, func(m EtcdMember) bool { return m.embedded })
}

func nameMembers(members []EtcdMember) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = fmt.Sprint("node ", m.Node)
	}
	return strings.Join(names, " and ")
}

func (s *Store) listMembers(ctx context.Context, options ...clientv3.OpOption) (members []EtcdMember, err error) {
	reply, err := attempt(ctx, s.conn, func(ctx context.Context) (*clientv3.MemberListResponse, error) {
		return s.conn.client.MemberList(ctx, options...)
	})
	if err != nil {
		return nil, err
	}
	for _, listed := range reply.Members {
		m := newMember(listed.ID, listed.Name, listed.PeerURLs, listed.IsLearner)
		m.clientURLs = listed.ClientURLs
		members = append(members, m)
	}
	return sortMembers(members), nil
}

// Members lists etcd's members and asks each how it is, which takes two seconds
// if one hangs. Without a quorum the list is the last that some member knew.
func (s *Store) Members(ctx context.Context) ([]EtcdMember, error) {
	brief, cancel := context.WithTimeout(ctx, askTimeout/2)
	defer cancel()
	members, err := s.listMembers(brief)
	if err != nil {
		if members, err = s.listMembers(ctx, clientv3.WithSerializable()); err != nil {
			return nil, err
		}
	}
	switch {
	case len(members) == 1 && members[0].Addr == lonePeer:
		members[0].Addr, members[0].Leader, members[0].Healthy = "", true, true
	case anyEmbedded(members):
		s.members.probeEmbedded(ctx, members)
	default:
		s.probeExternal(ctx, members)
	}
	return members, nil
}

func (c caller) probeEmbedded(ctx context.Context, members []EtcdMember) {
	addrs := make([]string, len(members))
	for i, m := range members {
		addrs[i] = m.Addr
	}
	states := c.survey(ctx, 0, addrs...)
	for i, m := range members {
		s := states[m.Addr]
		members[i].Healthy, members[i].Leader = s.ID == m.ID && s.Leader != 0, s.ID == m.ID && s.leads()
	}
}

func (s *Store) probeExternal(ctx context.Context, members []EtcdMember) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for i, m := range members {
		if len(m.clientURLs) == 0 {
			continue // it has never started
		}
		probes.Go(func() {
			status, err := attempt(ctx, s.conn, func(ctx context.Context) (*clientv3.StatusResponse, error) {
				return s.conn.client.Status(ctx, m.clientURLs[0])
			})
			if err == nil && status.Header.MemberId == m.ID {
				members[i].Healthy, members[i].Leader = status.Leader != 0, status.Leader == m.ID
			}
		})
	}
	probes.Wait()
}

// RemoveMember takes a node out of the embedded etcd; if it runs, it stops. A
// removal that would leave no quorum gets a MemberRefusedError.
func (s *Store) RemoveMember(ctx context.Context, node id.Node) error {
	members, err := s.Members(ctx)
	if err != nil {
		return err
	}
	leaver, ok := findMember(members, node)
	switch {
	case !anyEmbedded(members):
		return refuseMember("this cluster's etcd is external; change its members with etcdctl")
	case !ok:
		return fmt.Errorf("node %d %w", node, ErrNoMember)
	case len(members) == 1:
		return checkRemoval(members, leaver)
	}
	// From here on the store is not used: it closes if this node is the one that leaves.
	for {
		err := errors.New("etcd has no leader, and its members cannot change without a quorum")
		if leader := slices.IndexFunc(members, func(m EtcdMember) bool { return m.Leader }); leader >= 0 {
			err = s.members.changeMember(ctx, members[leader].Addr, removePath, leaver)
		}
		if _, refused := errors.AsType[MemberRefusedError](err); refused || err == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		case <-time.After(joinPause):
		}
		s.members.probeEmbedded(ctx, members)
	}
}

// followMembers adds to the given endpoints those of the embedded members that
// they do not reach, so that a node outlives every member that it was told of.
// An external etcd's addresses are its operator's to choose.
func (s *Store) followMembers(given []string) {
	ctx, client := s.conn.ctx, s.conn.client
	reaches := map[string]string{} // the name of the member behind a given endpoint
	for pause := time.Duration(0); ; pause = followInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		members, err := s.listMembers(ctx)
		if err != nil {
			continue
		}
		if !anyEmbedded(members) {
			return
		}
		// A member may be given under another address than its own, such as a proxy's.
		others := slices.Clone(members)
		for _, endpoint := range given {
			if reaches[endpoint] == "" {
				reaches[endpoint] = s.memberBehind(ctx, endpoint, members)
			}
			others = slices.DeleteFunc(others, func(m EtcdMember) bool { return m.Name == reaches[endpoint] })
		}
		endpoints := slices.Clone(given)
		for _, m := range others {
			endpoints = append(endpoints, m.endpoints()...)
		}
		if !slices.Equal(endpoints, client.Endpoints()) {
			s.log.Info("following etcd's members", "now", endpoints)
			client.SetEndpoints(endpoints...)
		}
	}
}

// memberBehind names the member that endpoint reaches, or returns "".
func (s *Store) memberBehind(ctx context.Context, endpoint string, members []EtcdMember) string {
	if i := slices.IndexFunc(members, func(m EtcdMember) bool { return slices.Contains(m.clientURLs, endpoint) }); i >= 0 {
		return members[i].Name
	}
	conn, err := s.conn.client.Dial(endpoint)
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }() // only read
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	for _, m := range members {
		if err == nil && m.ID == reply.Header.MemberId {
			return m.Name
		}
	}
	return ""
}
