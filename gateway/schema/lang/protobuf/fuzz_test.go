package protobuf

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func seedTexts() []string {
	return []string{
		checked2, checked3,
		edition + `message A { int32 a = 1 [features.field_presence = LEGACY_REQUIRED]; A b = 2 [features.message_encoding = DELIMITED]; reserved c; }`,
		proto2 + `package p; message A { optional float a = 1 [default = -inf]; oneof o { bytes b = 2; } extensions 5 to 9; } extend A { repeated A c = 5; }`,
	}
}

// stable is true if a text parses, and fails the test if what would be stored of it does not hold up.
func stable(t *testing.T, text string) bool {
	s, err := parse(text)
	if err != nil {
		if strings.Contains(err.Error(), "runtime error") {
			t.Errorf("%q: %v", text, err)
		}
		return false
	}
	if again := must(t, s.Canonical()); again.Canonical() != s.Canonical() {
		t.Fatalf("%s\nbecame\n%s", s.Canonical(), again.Canonical())
	}
	if conflicts := must(t, s.Normalized()).Reads(s); len(conflicts) > 0 {
		t.Fatal(conflicts, s.Canonical())
	}
	_ = s.Check([]byte(text), nil)
	return true
}

func TestDamagedSchemasAreRefusedOrStable(t *testing.T) {
	random, parsed := rand.New(rand.NewPCG(3, 4)), 0
	damage := func(b []byte) []byte {
		b = []byte(string(b))
		b[random.IntN(len(b))] = b[random.IntN(len(b))]
		return b
	}
	for _, text := range seedTexts() {
		raw, _ := proto.Marshal(protoc(t, text))
		for range 200 {
			for _, form := range []string{string(damage([]byte(text))), base64.StdEncoding.EncodeToString(damage(raw))} {
				if stable(t, form) {
					parsed++
				}
			}
		}
	}
	if parsed < 100 {
		t.Errorf("only %d parsed, which tests little", parsed)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range seedTexts() {
		raw, _ := proto.Marshal(protoc(f, text))
		f.Add(text, raw)
	}
	f.Fuzz(func(t *testing.T, text string, descriptor []byte) {
		stable(t, text)
		stable(t, base64.StdEncoding.EncodeToString(descriptor))
	})
}
