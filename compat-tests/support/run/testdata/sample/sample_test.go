// Package sample stands in for the compatibility tests.
package sample

import (
	"os"
	"testing"

	"sluice/compat-tests/support"
)

func TestSteady(t *testing.T) {
	support.Record(t, support.APIs, "10", "Ten", "0")
	support.Record(t, support.APIs, "9", "Nine", "0")
	support.Record(t, support.Features, "f", "1")
	support.Record(t, support.Clients, make([]string, 8)...)
	support.Record(t, support.Logins, make([]string, 2)...)
	support.Record(t, support.Suites, make([]string, 6)...)
	support.Record(t, support.Exceptions, make([]string, 4)...)
	t.Run("inner", func(t *testing.T) { support.Difference(t, "Fetch", "a | b", "why") })
}

func TestMoody(t *testing.T) {
	mood := os.Getenv("MOOD")
	support.Application(t, "Moody", "1", mood)
	switch mood {
	case "fail":
		t.Fail()
	case "skip":
		t.SkipNow()
	}
}
