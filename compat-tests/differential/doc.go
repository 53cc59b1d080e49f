// Package differential sends the same requests to Apache Kafka and to Sluice, and
// compares the replies.
//
// A scenario is a script that is played against each server, for several rounds.
// Each round has its own names, its own seed and another version of each API. A
// reply becomes a set of fields, in which ids, addresses and times are replaced by
// what they stand for, and the wording of errors is left out. Each field that
// differs must match a pattern in differences.yaml, and each pattern must match.
//
// A second pair of servers has SASL and an authorizer. Its scenarios log in, manage
// ACLs, and try every API under random rules. Its differences are in secured.yaml.
package differential
