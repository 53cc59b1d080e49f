package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

// An avroChange is a schema in a subject, another that might follow it, and what Java makes of them.
type avroChange struct {
	subject, old, next string
	java               struct {
		// Text is the old schema's toString.
		Text string
		// Rules is those that are broken, by level.
		Rules map[string][]string
	}
}

// avroChanges has, for each random schema, an unrelated one and some mutations.
func avroChanges(schemas, each uint64) (changes []*avroChange) {
	for seed := range schemas {
		for i := range each {
			next := newAvroDraft(seed)
			next.Rand = rand.New(rand.NewPCG(seed, 1+i))
			for range 1 + next.IntN(4) {
				next.mutate()
			}
			if i == 0 {
				next = newAvroDraft(schemas + seed)
			}
			changes = append(changes, &avroChange{subject: fmt.Sprint("seed-", seed), old: newAvroDraft(seed).String(), next: next.String()})
		}
	}
	return changes
}

func askJavasAvro(t *testing.T, changes []*avroChange) {
	var input strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&input, "%s\n%s\n", c.old, c.next)
	}
	classpath := withAppClass(t, "AvroVerdicts", appJars(t, "avro"))
	answers := json.NewDecoder(strings.NewReader(output(t, harness.JavaTool(bounded(t), classpath, "AvroVerdicts"), input.String())))
	for _, c := range changes {
		noError(t, answers.Decode(&c.java))
	}
}

type avroAnswer struct {
	Schema     string
	Compatible bool `json:"is_compatible"`
	Messages   []string
}

func askRegistry(t *testing.T, node *harness.Node, method, path, key, value string) (answer avroAnswer) {
	t.Helper()
	body, err := json.Marshal(map[string]string{key: value})
	noError(t, err)
	request, err := http.NewRequestWithContext(bounded(t), method, "http://"+node.HTTPAddr+path, bytes.NewReader(body))
	noError(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	noError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s with %s: %s, %s, %v", method, path, value, response.Status, text, err)
	}
	noError(t, json.Unmarshal(text, &answer))
	return answer
}

func TestAvroVerdictsAreThoseOfJavasLibrary(t *testing.T) {
	const schemas, each = 500, 8
	changes := avroChanges(schemas, each)
	askJavasAvro(t, changes)
	node := harness.RunStandalone(t).Nodes[0]
	for family := range slices.Chunk(changes, each) {
		c := family[0]
		askRegistry(t, node, http.MethodPost, "/subjects/"+c.subject+"/versions", "schema", c.old)
		if stored := askRegistry(t, node, http.MethodPost, "/subjects/"+c.subject, "schema", c.java.Text).Schema; stored != c.java.Text {
			t.Fatalf("%s is stored as\n%s\nand Java writes\n%s", c.subject, stored, c.java.Text)
		}
	}

	verdicts, rules, differences := map[bool]int{}, map[string]int{}, 0
	for _, level := range []string{"BACKWARD", "FORWARD"} {
		askRegistry(t, node, http.MethodPut, "/config", "compatibility", level)
		for _, c := range changes {
			if c.old == c.next { // the store would not compare them
				continue
			}
			got := askRegistry(t, node, http.MethodPost, "/compatibility/subjects/"+c.subject+"/versions/latest?verbose=true", "schema", c.next)
			want := slices.Compact(slices.Sorted(slices.Values(c.java.Rules[level])))
			for _, rule := range want {
				rules[rule]++
			}
			if slices.Contains(want, "AMBIGUOUS_FIELD_ALIAS") { // Java throws, even for a branch that no reader would take
				continue
			}
			verdicts[len(want) == 0]++
			unnamed := func(rule string) bool { return !strings.Contains(strings.Join(got.Messages, " "), rule) }
			if got.Compatible != (len(want) == 0) || slices.ContainsFunc(want, unnamed) {
				t.Errorf("%s, %s, from\n%s\nto\n%s\nJava says %v, and Sluice %q", c.subject, level, c.old, c.next, want, got.Messages)
				if differences++; differences == 5 {
					t.FailNow()
				}
			}
		}
	}
	t.Logf("%d pairs are compatible and %d are not; pairs that break each rule: %v", verdicts[true], verdicts[false], rules)
	if min(verdicts[true], verdicts[false]) < len(changes)/4 {
		t.Error("one verdict is rare")
	}
	for _, rule := range []string{"NAME_MISMATCH", "FIXED_SIZE_MISMATCH", "MISSING_ENUM_SYMBOLS", "READER_FIELD_MISSING_DEFAULT_VALUE", "TYPE_MISMATCH", "MISSING_UNION_BRANCH"} {
		if rules[rule] < 10 {
			t.Errorf("%s is rare", rule)
		}
	}
	support.Application(t, "Apache Avro for Java", "1.12.1", "Its compatibility verdicts, its rules and its text of a schema are the registry's, on seeded random pairs")
}
