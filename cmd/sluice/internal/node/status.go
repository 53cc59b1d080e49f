package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/bookie/protocol"
	"sluice/bookie/remote"
	"sluice/httpapi"
	"sluice/internal/id"
	"sluice/metadata"
)

const probeTimeout = 2 * time.Second

func (n *Node) serving() error {
	if phase := n.phase.Load(); phase != nil {
		return errors.New(*phase)
	}
	return nil
}

// Ready says why one of the node's roles cannot do its work. A gateway or a
// bookie stays ready without etcd, as appends and reads go on, and with full
// disks, as it takes reads and the deletions that make room.
func (n *Node) Ready(ctx context.Context) error {
	if err := n.serving(); err != nil {
		return err
	}
	if n.bookie != nil {
		if err := n.bookie.Writable(); err != nil && !errors.Is(err, protocol.ErrBusy) && !errors.Is(err, protocol.ErrFull) {
			return fmt.Errorf("bookie: %w", err)
		}
	}
	if n.gateway != nil {
		if err := n.gateway.Writable(); !errors.Is(err, protocol.ErrFull) {
			return err
		}
		return nil
	}
	if n.bookie == nil {
		if _, err := n.store.Bookies(ctx); err != nil { // any linearizable read needs a quorum
			return fmt.Errorf("etcd: %w", err)
		}
	}
	return nil
}

// Status describes the cluster. A gateway answers from its own view, so that
// clients can find the cluster while etcd is down; another node has to ask.
func (n *Node) Status(ctx context.Context) (httpapi.Status, error) {
	if err := n.serving(); err != nil {
		return httpapi.Status{}, err
	}
	cluster, info := n.store.Cluster(), n.Info()
	status := httpapi.Status{
		Cluster: cluster.Name, ClusterID: cluster.ID.String(), Slots: cluster.Slots,
		Node: info.Node, Roles: info.Roles, Version: Version(),
	}
	if n.gateway != nil {
		n.describeFromGateway(&status)
		return status, nil
	}
	if err := n.describeFromEtcd(ctx, &status); err != nil {
		return httpapi.Status{}, fmt.Errorf("etcd: %w", err)
	}
	return status, nil
}

func (n *Node) describeFromGateway(status *httpapi.Status) {
	slots, owned := n.gateway.Slots(), map[id.Node]int{}
	for s := range slots.Count() {
		if owner := slots.Owner(id.Slot(s)); owner.Live {
			owned[owner.Node]++
		}
	}
	q := n.gateway.Quorum()
	status.Quorum = &httpapi.Quorum{Ensemble: q.Ensemble, Write: q.Write, Ack: q.Ack}
	status.Gateways = describeGateways(slots.Gateways(), owned)
	status.Bookies = []httpapi.Bookie{}
	for _, b := range n.gateway.Bookies() {
		status.Bookies = append(status.Bookies, describeBookie(b.Bookie, b.Err))
	}
}

func (n *Node) describeFromEtcd(ctx context.Context, status *httpapi.Status) error {
	var now metadata.Ownership
	view, err := n.store.WatchOwnership(ctx, func(o metadata.Ownership) { now = o })
	if err != nil {
		return err
	}
	view.Close()
	owned := map[id.Node]int{}
	for _, owner := range now.Slots {
		if slices.ContainsFunc(now.Gateways, func(g metadata.Gateway) bool { return g.Session == owner.Session }) {
			owned[owner.Node]++
		}
	}
	status.Gateways = describeGateways(now.Gateways, owned)

	bookies, err := n.store.Bookies(ctx)
	if err != nil {
		return err
	}
	bookies = slices.DeleteFunc(bookies, func(b metadata.Bookie) bool { return b.State == metadata.Left }) // as a gateway does
	status.Bookies = make([]httpapi.Bookie, len(bookies))
	var probes sync.WaitGroup
	for i, b := range bookies {
		probes.Go(func() { status.Bookies[i] = describeBookie(b, n.probe(ctx, b)) })
	}
	probes.Wait()
	return nil
}

// probe dials a bookie to learn whether it is writable.
func (n *Node) probe(ctx context.Context, b metadata.Bookie) error {
	if n.bookie != nil && b.ID == n.bookie.ID() {
		return n.bookie.Writable()
	}
	client := remote.Dial(remote.Config{Addr: b.Addr, Cluster: n.store.Cluster().ID, TLS: n.store.PeerTLS(), Bookie: b.ID})
	defer func() { _ = client.Close() }() // nothing is pending
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client.AwaitDial(ctx)
	return client.Writable()
}

func describeGateways(gateways []metadata.Gateway, owned map[id.Node]int) []httpapi.Gateway {
	described := make([]httpapi.Gateway, len(gateways))
	for i, g := range gateways {
		described[i] = httpapi.Gateway{Node: g.Node, KafkaAddr: g.KafkaAddr, PulsarAddr: g.PulsarAddr, HTTPAddr: g.HTTPAddr, Label: g.Label, Slots: owned[g.Node], Listeners: g.Listeners}
	}
	return described
}

func describeBookie(b metadata.Bookie, problem error) httpapi.Bookie {
	described := httpapi.Bookie{Node: b.Node, ID: b.ID.String(), Addr: b.Addr, Rack: b.Rack, Class: b.Class, Writable: problem == nil}
	if problem != nil {
		described.Problem = problem.Error()
	}
	return described
}
