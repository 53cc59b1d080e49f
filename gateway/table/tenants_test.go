package table

import (
	"errors"
	"strconv"
	"strings"
	"testing"
)

func TestTenantCannotFillATable(t *testing.T) {
	const topic = "0123456789abcdef" // of the greedy tenant
	for name, keyOf := range map[string]func(n string) Key{
		"commits":           func(n string) Key { return Offsets.With("greedy", "ns"+n, "g") },
		"cursors":           func(n string) Key { return Subscriptions.With(topic, "0", n) },
		"transactional ids": func(n string) Key { return Transactions.With("n", "greedy", "ns", n) },
		"participants": func(n string) Key {
			return Transactions.With("p", n, string(Key("g").With("greedy", "ns", strings.Repeat("g", 200))))
		},
	} {
		l := &slowLog{instant: true}
		open := func() *Table {
			table := mustOpen(t, l, limits{size: 10_000, write: 5000, inFlight: 5000, part: 100, minLog: 1 << 20})
			table.ShareOut(func(account string) string { return strings.Replace(account, topic, "greedy", 1) })
			return table
		}
		table, n := open(), 0
		for table.Write(t.Context(), put(keyOf(strconv.Itoa(n)), "v")) == nil {
			n++
		}
		if size := table.state.size; size < 7000 || size > 7500 {
			t.Errorf("%s: one tenant took %d bytes of 10000", name, size)
		}
		table = open()
		if err := table.Write(t.Context(), put(KafkaGroups.With("greedy", "other", "g"), strings.Repeat("v", 500))); !errors.Is(err, ErrFull) {
			t.Errorf("%s: in another space, after a reload: %v", name, err)
		}
		mustSubmit(t, table, put(Offsets.With("modest", "ns", "g"), strings.Repeat("v", 1500)))
		mustSubmit(t, table, put(keyOf("0"), "w")) // which is no larger
		mustSubmit(t, table, DeletePrefix(keyOf("0")[:1]))
		mustSubmit(t, table, put(keyOf("again"), "v"))
	}
}

func FuzzAccount(f *testing.F) {
	f.Add("o", "tenant", "\xff\xff\xff\xff\xff")
	f.Add("t\x01p\x01x\x02g", strings.Repeat("t", 200), "")
	f.Fuzz(func(t *testing.T, raw, tenant, rest string) {
		if !strings.Contains(raw+rest, Key(raw+rest).account()) || Offsets.With(tenant, rest).account() != tenant {
			t.Fatal("a key is charged to another account")
		}
	})
}
