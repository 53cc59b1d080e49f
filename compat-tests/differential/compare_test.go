package differential

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"gopkg.in/yaml.v3"
)

// A difference is one field of one reply.
type difference struct {
	line    string // scenario/case: API field: Kafka's => Sluice's
	version int16
}

func compare(kafka, sluice []step) (found []difference, err error) {
	for i, got := range sluice {
		if i >= len(kafka) || kafka[i].Case != got.Case || kafka[i].Version != got.Version {
			return found, fmt.Errorf("Kafka was not sent step %d, %s", i, got.Case)
		}
		for _, field := range differingFields(kafka[i].Fields, got.Fields) {
			found = append(found, difference{fmt.Sprintf("%s: %s %s", got.Case, kmsg.NameForKey(got.Key), field), got.Version})
		}
	}
	if len(kafka) > len(sluice) {
		return found, fmt.Errorf("Sluice was not sent step %d, %s", len(sluice), kafka[len(sluice)].Case)
	}
	return found, nil
}

// differingFields leaves out what follows from another difference: the fields of
// an item that one side lacks, and those beside and below an error code that differs.
func differingFields(kafka, sluice map[string]string) (lines []string) {
	if a, b := kafka["connection"], sluice["connection"]; a != b {
		return []string{fmt.Sprintf("connection: %s => %s", cmp.Or(a, "open"), cmp.Or(b, "open"))}
	}
	both := maps.Clone(kafka)
	maps.Copy(both, sluice)
	maps.DeleteFunc(both, func(path, _ string) bool { return kafka[path] == sluice[path] })
	for _, path := range slices.Sorted(maps.Keys(both)) {
		follows := false
		for other := range both {
			if owner, isCode := strings.CutSuffix(other, "ErrorCode"); isCode && kafka[other] != "" && sluice[other] != "" {
				follows = follows || other != path && strings.HasPrefix(path, owner)
			}
			follows = follows || strings.HasPrefix(path, other+".") || strings.HasPrefix(path, other+"[")
		}
		if !follows {
			lines = append(lines, fmt.Sprintf("%s: %s => %s", path, cmp.Or(kafka[path], "absent"), cmp.Or(sluice[path], "absent")))
		}
	}
	return lines
}

// listed is an entry of a file of differences.
type listed struct {
	Where, What, Why string
	Match            []string
	patterns         []*regexp.Regexp
}

type listing []listed

func readDifferences(t *testing.T, name string) (known listing) {
	file, err := os.ReadFile(name)
	if err == nil {
		err = yaml.Unmarshal(file, &known)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, d := range known {
		if d.Where == "" || d.What == "" || d.Why == "" || len(d.Match) == 0 {
			t.Fatalf("entry %d of %s needs where, what, why and match", i+1, name)
		}
		for _, glob := range d.Match {
			known[i].patterns = append(known[i].patterns, regexp.MustCompile("^"+strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*")+"$"))
		}
	}
	return known
}

// unlisted has a line for each difference that no pattern matches, with the versions that show it.
func (l listing) unlisted(found []difference) (lines []string) {
	versions := map[string][]int16{}
	for _, d := range found {
		if versions[d.line] == nil {
			lines = append(lines, d.line)
		}
		versions[d.line] = append(versions[d.line], d.version)
	}
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return slices.ContainsFunc(l, func(d listed) bool {
			return slices.ContainsFunc(d.patterns, func(p *regexp.Regexp) bool { return p.MatchString(line) })
		})
	})
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%s  v%d", line, slices.Compact(slices.Sorted(slices.Values(versions[line]))))
	}
	return lines
}

// unseen returns the patterns that match nothing.
func (l listing) unseen(found []difference) (globs []string) {
	for _, d := range l {
		for i, p := range d.patterns {
			if !slices.ContainsFunc(found, func(d difference) bool { return p.MatchString(d.line) }) {
				globs = append(globs, d.Match[i])
			}
		}
	}
	return globs
}

func TestADifferenceIsFoundOnceAndMustBeListed(t *testing.T) {
	reply := func(code int16, offset int64, partitions ...int32) []step {
		resp := &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: "t"}}}
		for _, i := range partitions {
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, kmsg.ListOffsetsResponseTopicPartition{Partition: i, ErrorCode: code * int16(i), Offset: offset})
		}
		return []step{{Key: resp.Key(), Case: "c", Fields: (&normaliser{prefix: "r"}).fields(resp)}}
	}
	found, err := compare(reply(0, 5, 0, 1, 2), reply(3, 6, 1, 0))
	known := listing{{Match: []string{"offset", "gone"}, patterns: []*regexp.Regexp{regexp.MustCompile(`\.Offset: 5 => 6`), regexp.MustCompile("gone")}}}
	want := []string{
		"c: ListOffsets Topics[t].Partitions[1].ErrorCode: NONE => UNKNOWN_TOPIC_OR_PARTITION  v[0]",
		"c: ListOffsets Topics[t].Partitions[2]: present => absent  v[0]",
	}
	if err != nil || len(found) != 3 || !slices.Equal(known.unlisted(found), want) || !slices.Equal(known.unseen(found), []string{"gone"}) {
		t.Errorf("found %v, %v", found, err)
	}
}
