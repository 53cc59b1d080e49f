package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"sluice/gateway/slot"
	"sluice/internal/id"
	"sluice/metadata"
)

// wholeBundle is the range of the one bundle that a namespace has.
const wholeBundle = "0x00000000_0xffffffff"

func placementPolicies() []policy {
	return []policy{{
		namespace: "gatewayLabel", ours: true, shared: true,
		show: func(v view) any { return v.when(v.own.GatewayLabel != nil, v.inForce.GatewayLabel) },
		set: func(p *metadata.Policies, data []byte) error {
			p.GatewayLabel = nil
			return decode(data, &p.GatewayLabel)
		},
	}, {
		namespace: "autoSplit", topic: "autoSplit", ours: true,
		show: func(v view) any { return v.when(v.own.AutoSplit != nil, v.inForce.AutoSplit) },
		set:  setAutoSplit,
	}}
}

func setAutoSplit(p *metadata.Policies, data []byte) error {
	if p.AutoSplit = nil; absent(data) {
		return nil
	}
	var rate, after, most integer
	err := fields{"bytesPerSecond": &rate, "forMs": &after, "maxPartitions": &most}.decode(data)
	p.AutoSplit = &metadata.AutoSplit{BytesPerSecond: int64(rate), ForMs: int64(after), MaxPartitions: int32(most)}
	return cmp.Or(err, within("maxPartitions", most, 0, math.MaxInt32))
}

// checkLabel refuses a new pin that would do nothing, as after a slip of the pen.
func (r *request) checkLabel(old, next metadata.Policies) error {
	if !changed(old.GatewayLabel, next.GatewayLabel) || *next.GatewayLabel == "" ||
		slices.ContainsFunc(r.gateway.Slots().Gateways(), func(g metadata.Gateway) bool { return g.Label == *next.GatewayLabel }) {
		return nil
	}
	return invalid("no live gateway has the --gateway-label %.64q", *next.GatewayLabel)
}

// unloadBundle unloads the namespace or, given a destination, moves its slots there.
func (r *request) unloadBundle(ctx context.Context) (any, error) {
	ns, err := r.namespace()
	destination := strings.TrimPrefix(strings.TrimPrefix(r.query.Get("destinationBroker"), "http://"), "https://")
	switch err := cmp.Or(err, r.checkBundle()); {
	case err != nil:
		return nil, err
	case destination == "":
		return r.unloadNamespace(ctx)
	}
	slots := r.gateway.Slots()
	gateways := slots.Gateways()
	i := slices.IndexFunc(gateways, func(g metadata.Gateway) bool { return r.brokerID(g) == destination })
	if i < 0 {
		return nil, invalid("destinationBroker %.128q is not one of the live brokers", destination)
	}
	to := map[id.Slot]id.Node{}
	for ref := range partitionsOf(r.catalog.List(ns.Name)...) {
		to[slots.OfPartition(ref.Topic.Name, ref.Partition)] = gateways[i].Node
	}
	if err = slots.Assign(ctx, to); errors.Is(err, slot.ErrBadHeir) {
		err = invalid("%v", err)
	}
	return nil, err
}
