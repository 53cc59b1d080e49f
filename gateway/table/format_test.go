package table

import (
	"bytes"
	"slices"
	"testing"
)

func TestStoredBytesNeverChange(t *testing.T) {
	for want, p := range map[string]payload{
		"\x01\x01\x01\x03o\x01k\x01v\x02\x01a\x03\x01b": {
			kind: kindWrite, changes: []Change{put(Offsets.With("k"), "v"), Delete("a"), DeletePrefix("b")},
		},
		"\x01\x02\xac\x02\x01\x01k\x00": {kind: kindPart, covers: 300, changes: []Change{put("k", "")}},
		"\x02\x01\x04\x01a\x01b":        {kind: kindWrite, changes: []Change{Move("a", "b")}},
		"\x01\x03\xac\x02\x07":          {kind: kindMark, covers: 300, parts: 7},
	} {
		if got := p.encode(); string(got) != want {
			t.Errorf("encoded %q, want %q", got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x01\x01\x01\x03o\x01k\x01v\x02\x01a\x03\x01b"))
	f.Add([]byte("\x01\x02\xac\x02\x01\x01k\x00"))
	f.Add([]byte("\x01\x03\xac\x02\x07"))
	f.Add([]byte("\x01\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add([]byte("\x02\x01\x04\x01a\x01b"))
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := decode(b)
		if err != nil {
			return
		}
		again, err := decode(p.encode())
		if err != nil || !bytes.Equal(again.encode(), p.encode()) {
			t.Fatalf("%+v came back as %+v, %v", p, again, err)
		}
	})
}

func FuzzKeyParts(f *testing.F) {
	f.Add("tenant", "")
	f.Add("\x00\x01", "\xff")
	f.Fuzz(func(t *testing.T, a, b string) {
		Key(a).Parts()
		if got := Offsets.With(a).With(b).Parts(); !slices.Equal(got, []string{a, b}) {
			t.Fatalf("parts %q and %q came back as %q", a, b, got)
		}
	})
}
