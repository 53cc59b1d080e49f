// Package support lets a test say what it shows, for the page docs/kafka-support.md.
//
// A fact travels as an attribute of its test in the output of `go test -json`, so
// it reaches the page only if that test passes. Its words are Markdown for a table
// cell, and must be the same in every run.
package support

import (
	"encoding/json"
	"testing"
)

// Attribute is the key under which a test reports a Fact, as JSON.
const Attribute = "support"

// A Table is one of the page's tables.
type Table string

// The page's tables.
const (
	APIs         Table = "apis"
	Features     Table = "features"
	Clients      Table = "clients"
	Logins       Table = "logins"
	Applications Table = "applications"
	Suites       Table = "suites"
	Exceptions   Table = "exceptions"
	Differences  Table = "differences"
)

// A Fact is a row of a table.
type Fact struct {
	Table Table
	Cells []string
}

// Application records that a program, at a version, did something against Sluice.
func Application(t *testing.T, name, version, did string) {
	t.Helper()
	Record(t, Applications, name, version, did)
}

// Difference records a known difference from Apache Kafka: in which API or
// feature, what differs, and why.
func Difference(t *testing.T, where, what, why string) {
	t.Helper()
	Record(t, Differences, where, what, why)
}

// Record adds a row to a table.
func Record(t *testing.T, table Table, cells ...string) {
	t.Helper()
	const longest = 3500 // go test does not parse a line of over 4 KiB
	text, err := json.Marshal(Fact{table, cells})
	if err != nil || len(text) > longest {
		t.Fatalf("cannot record a fact of %d bytes, with room for %d: %v", len(text), longest, err)
	}
	t.Attr(Attribute, string(text))
}
