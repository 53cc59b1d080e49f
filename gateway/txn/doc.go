// Package txn coordinates transactions, for every protocol.
//
// A transaction has a unique id and participants: the logs that it writes to, the
// groups whose offsets it commits, and the subscriptions on which it acknowledges.
// Its coordinator is the owner of a slot, and keeps it in that slot's table.
//
//	        first participant         outcome stored           every participant told
//	Empty --------------------> Open ----------------> Ending ------------------------> Ended
//	                             ^                                                        |
//	                             +------------------- first participant ------------------+
//
// A named transaction, as in Kafka, is one of a series under a transactional id, whose
// producer is fenced by an epoch. An anonymous one, as in Pulsar, is known by its id, and
// belongs to the principal that began it.
//
//	key  t, "n", tenant, namespace, name    value  a state
//	key  t, "a", id                         value  a state, and its owner if it has one
//	key  t, "p", id, participant            value  empty, or how a client shortened its name
//
// Invariants:
//  1. A participant takes nothing for a transaction until the coordinator has stored
//     it as one. So each is told the outcome, and no stable offset is left stuck.
//  2. The outcome is durable before any participant is told, and never changes.
//  3. Telling a participant twice is the same as once, and cancels any Join that is
//     still under way there.
//  4. Every answer follows a write to the table or its Confirm, so a coordinator
//     that has lost its slot answers nothing.
//  5. A request to end a transaction never waits here, to be applied to the next.
package txn
