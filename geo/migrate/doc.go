// Package migrate moves topics here from a Kafka cluster, at the same offsets and
// while they are in use.
//
// A namespace has at most one source. Each of its topics is in one phase:
//
//	following -> holding -> promoted -> returning -> returned
//	    |  ^--------'                                   ^
//	    '-----------------------------------------------'
//
// While a topic follows, the source orders its records. The owner of each partition
// copies its batches, and forwards to the source those that producers send here. Each
// gateway keeps the commits of the groups that it coordinates alike on both sides. The
// owner of one slot is the steward, and makes topics and their settings follow.
//
// Invariants:
//  1. Until it is promoted, a log holds only the source's batches, at their offsets.
//     The copy resumes from the log's end, once the batch there is seen to be the source's still.
//  2. A write is forwarded only to a leader that was seen to have the last batch, and is
//     acknowledged only once its copy is confirmed here. So promotion loses no acknowledged
//     write, whatever is under way.
//  3. A topic is promoted by one write to its record, which also has the offsets at
//     which the source ended. No batch at or past them is copied.
//  4. A topic's write mode follows from its phase, and whoever finds them apart sets it.
//  5. A commit that a group made here is never moved back, and a copied one is
//     never ahead of the copied records.
//  6. Nothing that happens at the source deletes a topic here.
//  7. Rules, quotas and schemas follow until every topic is promoted. Only what was
//     copied is ever removed, and only on the word of an answer that is whole.
package migrate
