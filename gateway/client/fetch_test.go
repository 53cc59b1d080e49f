package client

import (
	"bytes"
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

func TestFetchSurveyAndHoldAreTheSameHereAndForwarded(t *testing.T) {
	for name, from := range map[string]func(*rig) *Client{
		"here":      func(r *rig) *Client { return r.far.client },
		"forwarded": func(r *rig) *Client { return r.near.client },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			c, ctx := from(r), t.Context()
			fetch := func(f Fetch) managedlog.Batches {
				f.MaxBytes = 1 << 20
				got, err := c.Fetch(ctx, r.ref, f)
				if err != nil {
					t.Error(err)
				}
				t.Cleanup(got.Release)
				return got
			}
			open := r.Pulsar(2, 100)
			open.Txn = id.Txn{15: 1}
			r.OK(r.Log().Admit(open.Txn, record.Producer{}))
			r.Put(r.Kafka(3, 10), open)
			if got := fetch(Fetch{From: 1}); len(got.List) != 1 || got.List[0].Base != 0 || got.Bytes != len(got.List[0].Payload) || got.Stable != 3 || got.End != 5 {
				t.Fatalf("with a transaction open, got %+v", got)
			}
			if got := fetch(Fetch{From: 3, Wait: time.Millisecond}); len(got.List) != 0 || got.Stable != 3 {
				t.Fatalf("at the stable offset, got %+v", got)
			}
			waited := make(chan managedlog.Batches)
			go func() { waited <- fetch(Fetch{From: 3, Wait: time.Hour}) }()
			if name == "forwarded" {
				r.Eventually("it waits", func() bool { return len(c.waits) == 1 })
			}
			r.OK(r.Log().EndTxn(ctx, record.Marker{Txn: open.Txn, Outcome: record.Abort}))
			if got := <-waited; len(got.List) != 2 || !got.List[0].Aborted || !bytes.Equal(got.List[0].Payload, open.Payload) || got.List[1].Marker != record.Abort {
				t.Fatalf("after the abort, got %+v", got)
			}

			_, err := r.Log().DeleteBefore(ctx, 3)
			if r.OK(err); len(fetch(Fetch{}).List) != 0 || fetch(Fetch{}).Start != 3 {
				t.Fatalf("before the start, got %+v", fetch(Fetch{}))
			}
			extents, err := c.Survey(ctx, r.ref.Topic, nil, true)
			if r.OK(err); extents[r.Index].Start != 3 || extents[r.Index].Stable != 6 || extents[r.Index].Bytes == 0 || extents[1-r.Index] != (Extent{}) {
				t.Fatalf("the extents are %+v", extents)
			}
			for _, step := range [][2]id.Offset{{0, 3}, {5, 5}, {4, 5}} {
				r.OK(c.Hold(ctx, r.ref.Topic, "h", []id.Offset{step[0], step[0]}))
				if got := r.Partition().Subscriptions().Hold(); got != step[1] {
					t.Fatalf("a hold from %d is at %d, want %d", step[0], got, step[1])
				}
			}
			if r.OK(r.Partition().Subscriptions().Expire(ctx, time.Nanosecond)); r.Partition().Subscriptions().Hold() != 5 {
				t.Fatal("the hold has expired")
			}
			r.OK(c.Release(ctx, r.ref.Topic, "h"))
			if r.OK(c.Release(ctx, r.ref.Topic, "h")); r.Partition().Subscriptions().Hold() != managedlog.NoHold {
				t.Fatal("the hold stays")
			}
		})
	}
}

func TestNodeFromBeforeFetchIsOnlyUnavailableForIt(t *testing.T) {
	t.Parallel()
	cluster := gatewaytest.New(t)
	near := startNode(t, cluster, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	old := cluster.Start(t, func(c *gateway.Config) { c.Self = metadata.Gateway{Node: 2, PeerAddr: listener.Addr().String()} })
	server, served := rpc.NewServer(rpc.ServerConfig{Cluster: old.Cluster().ID}), make(chan error)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() { _ = errors.Join(server.Close(), <-served) })
	r := &gatewaytest.Topic{TB: t, Cluster: cluster, Gateway: near.gateway}
	r.Eventually("the slots are shared", func() bool { return len(old.Slots().Claims()) == old.Slots().Count()/2 })
	r = r.Another(catalog.Spec{Partitions: 2})

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = near.client.Survey(ctx, r.Record(), nil, false)
	r.Is(err, ErrUnavailable)

	upgraded := New(old, nil)
	t.Cleanup(upgraded.Close)
	upgraded.Register(server)
	_, err = near.client.Survey(t.Context(), r.Record(), nil, false)
	r.OK(err)
}
