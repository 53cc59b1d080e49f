// Package slot decides which gateway owns each slot, and tells a gateway which
// are its own.
//
// Every gateway registers under a lease and follows the slots' records. The one
// with the oldest registration is the balancer, and keeps a plan of where each
// slot should be. The others carry it out: an owner drains a slot and then gives
// it to its heir, and an heir takes a slot whose owner has gone. Each gateway
// raises the epoch of its own slots when it has restarted or been fenced, so a
// restart waits for no other node.
//
// A registration ends when its lease runs out, or as soon as another gateway finds
// its port refusing connections, or finds it both silent and late to renew. A
// gateway that is cut off from the bookies stays registered, and gives its slots away.
//
// Invariants:
//  1. A slot's record is written only to raise its epoch, by a gateway that is
//     still registered and has seen the record before it.
//  2. An epoch has at most one Claim, in one process, and a Claim that has ended
//     never comes back.
//  3. Holding a Claim proves nothing, for the view may lag. Fencing, the Claim's
//     Revision and Confirm do. No decision rests on a clock.
package slot

import (
	"sluice/internal/id"
	"sluice/metadata"
)

// Of is the slot, among count, of a topic's partition: the hash of the topic's full
// name, plus the partition, modulo count. A group or transactional id is as a partition 0.
func Of(count int, ns metadata.Namespace, name string, partition int32) id.Slot {
	return id.Slot((hash(ns, name) + uint64(uint32(partition))) % uint64(count))
}

// OfPartition is the slot of a topic's partition.
func (m *Map) OfPartition(name metadata.TopicName, partition int32) id.Slot {
	return Of(m.count, name.Namespace, name.Name, partition)
}

// OfKey is the slot of a group or transactional id.
func (m *Map) OfKey(ns metadata.Namespace, key string) id.Slot {
	return Of(m.count, ns, key, 0)
}

// hash is part of the stored format: it says which table holds a group's
// commits, and which fence guards a log. It is 64-bit FNV-1a of
// "tenant/namespace/name", with the high half folded onto the low by XOR, since
// FNV's low bits mix poorly.
func hash(ns metadata.Namespace, name string) uint64 {
	const offsetBasis, prime = 14695981039346656037, 1099511628211
	h := uint64(offsetBasis)
	for _, part := range [...]string{ns.Tenant, "/", ns.Name, "/", name} {
		for i := range len(part) {
			h = (h ^ uint64(part[i])) * prime
		}
	}
	return uint64(uint32(h>>32) ^ uint32(h))
}
