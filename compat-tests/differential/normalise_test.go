package differential

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// normaliser turns a reply into fields that mean the same on both servers.
type normaliser struct {
	prefix     string // of the round's names
	began      int64
	firstEpoch int32
	aliases    map[any]string // of topic ids, member ids, producer ids and session ids
	counts     [3]int
}

// The kinds of id that are numbered as they appear.
const (
	memberID = iota
	producerID
	sessionID
)

// foreign matches the names of other rounds, and Kafka's internal topics.
var foreign = regexp.MustCompile(`^(r\d\d-|marker-|__)`)

// identities are the fields that tell the items of a list apart. Their order is no part of the protocol.
var identities = []string{
	"Topic", "TopicID", "Group", "GroupID", "TransactionalID", "ResourceName", "Name", "Feature", "Key", "ApiKey", "Partition", "MemberID",
	"FirstOffset", "ProducerID", "User", "Mechanism",
}

// past is a time before the round that no retention has reached.
func (n *normaliser) past(ms int64) int64 { return n.began - time.Hour.Milliseconds() + ms }

func (n *normaliser) fields(resp kmsg.Response) map[string]string {
	fields := map[string]string{}
	if fetched, ok := resp.(*kmsg.FetchResponse); ok {
		dropIdleAborts(fetched)
	}
	sortUnnamed(resp)
	n.walk(fields, "", "", reflect.ValueOf(resp))
	return fields
}

// sortUnnamed orders the lists whose items no one field tells apart.
func sortUnnamed(resp kmsg.Response) {
	switch r := resp.(type) {
	case *kmsg.DescribeACLsResponse:
		for _, resource := range r.Resources {
			sortByContent(resource.ACLs)
		}
		sortByContent(r.Resources)
	case *kmsg.DeleteACLsResponse:
		for _, result := range r.Results {
			sortByContent(result.MatchingACLs)
		}
	case *kmsg.DescribeClientQuotasResponse:
		for _, entry := range r.Entries {
			sortByContent(entry.Entity)
			sortByContent(entry.Values)
		}
		sortByContent(r.Entries)
	case *kmsg.AlterClientQuotasResponse:
		for _, entry := range r.Entries {
			sortByContent(entry.Entity)
		}
	}
}

func sortByContent[T any](items []T) {
	content := func(item T) string {
		text, _ := json.Marshal(item) // it is plain data
		return wording.ReplaceAllString(string(text), "")
	}
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(content(a), content(b)) })
}

var wording = regexp.MustCompile(`"ErrorMessage":(null|"[^"]*")`)

func (n *normaliser) walk(fields map[string]string, path, name string, v reflect.Value) {
	switch {
	case name == "Version" && path == "Version", name == "UnknownTags", strings.HasSuffix(name, "ErrorMessage"):
	case v.Kind() == reflect.Slice && v.Len() == 0 && v.Type().Elem().Kind() == reflect.Struct && name != "AbortedTransactions" && name != "Configs":
		fields[path] = "list" // no other list of a reply can be null
	case (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil():
		fields[path] = "null"
	case v.Kind() == reflect.Pointer:
		n.walk(fields, path, name, v.Elem())
	case v.Kind() == reflect.Struct:
		fields[path] = "present"
		for i := range v.NumField() {
			inner := v.Type().Field(i).Name
			below := strings.TrimPrefix(path+"."+inner, ".")
			if name == "DivergingEpoch" && inner == "Epoch" {
				inner = "LeaderEpoch"
			}
			n.walk(fields, below, inner, v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		n.walkList(fields, path, name, v)
	default:
		fields[path] = n.scalar(name, v.Interface())
	}
}

func (n *normaliser) walkList(fields map[string]string, path, name string, list reflect.Value) {
	fields[path] = "list"
	seen := map[string]int{}
	for i := range list.Len() {
		key := cmp.Or(n.identity(list.Index(i)), "#")
		_, listed := list.Index(i).Interface().(kmsg.ListGroupsResponseGroup)
		if foreign.MatchString(key) || listed && key == "#" { // the unnamed group is one round's
			continue
		}
		if seen[key]++; seen[key] > 1 {
			key = fmt.Sprint(key, "+", seen[key]-1)
		}
		n.walk(fields, path+"["+key+"]", name, list.Index(i))
	}
}

func (n *normaliser) identity(item reflect.Value) string {
	for _, name := range identities {
		if f := reflect.Indirect(item.FieldByName(name)); f.IsValid() && (f.CanInt() || !f.IsZero()) {
			if id, ok := f.Interface().([16]byte); ok && n.aliases[id] == "" {
				continue
			}
			text := n.scalar(name, f.Interface())
			return text[:min(len(text), 64)]
		}
	}
	return ""
}

func (n *normaliser) scalar(name string, value any) string {
	switch v := value.(type) {
	case string:
		return n.text(name, v)
	case [16]byte:
		if v == [16]byte{} {
			return "zero"
		}
		return cmp.Or(n.aliases[v], "an id")
	case []byte:
		if name == "RecordBatches" || name == "Records" {
			return n.batches(v)
		}
		if name == "SASLAuthBytes" && bytes.HasPrefix(v, []byte("r=")) {
			return "a nonce and a salt"
		}
		return fmt.Sprintf("%q", v)
	case []int32:
		return fmt.Sprint(slices.Sorted(slices.Values(v)))
	case []string:
		return strings.ReplaceAll(fmt.Sprint(slices.Sorted(slices.Values(v))), n.prefix, "")
	}
	if v := reflect.ValueOf(value); v.CanInt() {
		return n.number(name, v.Int())
	}
	return fmt.Sprint(value)
}

func (n *normaliser) text(name, v string) string {
	switch {
	case v == "":
		return `""`
	case name == "ClusterID", name == "Documentation", name == "Dir":
		return "some"
	case (name == "MemberID" || name == "LeaderID") && !strings.HasPrefix(v, n.prefix):
		return n.alias(memberID, v)
	}
	return strings.ReplaceAll(v, n.prefix, "")
}

func (n *normaliser) number(name string, v int64) string {
	switch {
	case strings.HasSuffix(name, "ErrorCode"):
		if err := kerr.TypedErrorForCode(int16(v)); err != nil {
			return err.Message
		}
		return "NONE"
	case v < 0:
	case name == "ProducerID":
		return n.alias(producerID, v)
	case name == "LeaderEpoch":
		// Kafka's first epoch is 0, which is also what a field that was never filled in holds.
		return fmt.Sprint(max(v-int64(n.firstEpoch), 0))
	case v == 0:
	case name == "SessionID":
		return n.alias(sessionID, int32(v))
	case name == "Port", name == "Size", name == "TotalBytes", name == "UsableBytes", name == "FinalizedFeaturesEpoch":
		return "some"
	case !strings.Contains(name, "Timestamp") && name != "LogAppendTime":
	case v >= n.began && v <= time.Now().UnixMilli():
		return "now"
	case v > n.past(-time.Hour.Milliseconds()):
		return fmt.Sprintf("past%+d", v-n.past(0))
	}
	return fmt.Sprint(v)
}

func (n *normaliser) alias(kind int, id any) string {
	if n.aliases[id] == "" {
		n.counts[kind]++
		n.aliases[id] = fmt.Sprint([]string{"member", "producer", "session"}[kind], n.counts[kind])
	}
	return n.aliases[id]
}

// hasCode reports whether a reply has one of the codes, at any depth.
func hasCode(resp kmsg.Response, codes ...*kerr.Error) bool {
	var in func(reflect.Value) bool
	in = func(v reflect.Value) (found bool) {
		for i := 0; i < v.NumField() && !found; i++ {
			field := v.Field(i)
			if field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct {
				for j := range field.Len() {
					found = found || in(field.Index(j))
				}
			} else if v.Type().Field(i).Name == "ErrorCode" {
				found = slices.Contains(codes, kerr.TypedErrorForCode(int16(field.Int())))
			}
		}
		return found
	}
	return in(reflect.ValueOf(resp).Elem())
}
