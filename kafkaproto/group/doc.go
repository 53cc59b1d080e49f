// Package group coordinates Kafka's groups.
//
// Each kind of group is a pure state [machine]: a step is given the time and
// leaves its effects, which are what to store and replies to parked requests. A
// [shard] runs the machines of one slot with timers and the slot's table, and
// the [Coordinator] keeps a shard for each slot of a gateway.
//
// In a [classic] group the members meet, and one of them assigns:
//
//	          join             all joined, or timeout           assignment stored
//	Empty ----------> Preparing ---------------------> Completing ---------------> Stable
//	  ^                 |   ^                              |                         |
//	  +-- nobody left --+   +---- a member comes, goes or changes its protocols -----+
//
// In a [consumer] group a change raises the group's epoch, an assignor gives each
// member a target, and each member moves to its target by its own heartbeats.
//
// Invariants:
//  1. No member is given an assignment before it is durable, so a new
//     coordinator carries on from the last one without a rebalance.
//  2. Every parked request is answered exactly once.
//  3. A commit is checked and submitted in one step, so the table has no commit
//     of a generation after one of the next.
//  4. A group with members has a deadline, and one without costs no timer.
//  5. A reply that a group is absent waits for the table's Confirm.
//  6. In a consumer group a partition has at most one holder, until that says
//     that it does not own it, or is removed.
//  7. A name is stored as at most one kind of group.
package group
