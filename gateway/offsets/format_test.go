package offsets

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	storedKey   = "o\x01t\x02ns\x01g\x100123456789abcdef\x04\x00\x00\x01\x02"
	storedValue = "\x01\x00\x00\x00\x00\x00\x00\x00\x2a\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x03\xe8note"

	storedExpiring = "\x02\x00\x00\x00\x00\x00\x00\x00\x2a\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x03\xe8" +
		"\x00\x00\x00\x00\x00\x00\x07\xd0note"
)

func TestStoredBytesNeverChange(t *testing.T) {
	g := Group{Namespace: metadata.Namespace{Tenant: "t", Name: "ns"}, Name: "g"}
	c := Commit{
		Log:    id.Log{Topic: id.Topic([]byte("0123456789abcdef")), Partition: 258},
		Offset: 42, LeaderEpoch: -1, Metadata: "note", Time: time.UnixMilli(1000),
	}
	if key, value := commitKey(g.key(), c.Log), encode(&c); key != storedKey || string(value) != storedValue {
		t.Errorf("stored %q = %q", key, value)
	}
	if gotGroup, got, err := decode(storedKey, []byte(storedValue)); err != nil || gotGroup != g || got != c {
		t.Errorf("loaded %+v, %+v, %v", gotGroup, got, err)
	}
	c.Expires = time.UnixMilli(2000)
	if _, got, err := decode(storedKey, []byte(storedExpiring)); err != nil || got != c || string(encode(&c)) != storedExpiring {
		t.Errorf("with a time of expiry, stored %q and loaded %+v, %v", encode(&c), got, err)
	}
	if _, _, err := decode(storedKey, []byte{3}); err == nil || !strings.Contains(err.Error(), "format version 3") {
		t.Errorf("a newer commit: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(storedKey, []byte(storedValue))
	f.Add(storedKey, []byte(storedExpiring))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		if _, c, err := decode(table.Key(key), value); err == nil && !bytes.Equal(encode(&c), value) {
			t.Fatalf("%q came back as %q", value, encode(&c))
		}
	})
}
