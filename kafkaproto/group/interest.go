package group

import (
	"bytes"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

// topicView is the topics of a group's namespace that Kafka's clients can see.
type topicView interface {
	// version changes when a topic comes, goes or grows. It is never zero.
	version() uint64
	named(name string) *catalog.Topic
	withID(topic id.Topic) *catalog.Topic
	all() []*catalog.Topic
}

// catalogView is the topicView of one step.
type catalogView struct {
	coordinator *Coordinator
	namespace   metadata.Namespace
	listed      []*catalog.Topic
}

func (c *Coordinator) topicsOf(namespace metadata.Namespace) *catalogView {
	return &catalogView{coordinator: c, namespace: namespace}
}

func (v *catalogView) version() uint64 { return v.coordinator.topicChanges.Load() + 1 }

func (v *catalogView) named(name string) *catalog.Topic {
	if catalog.CheckKafkaName(name) != nil {
		return nil
	}
	return v.coordinator.gateway.Catalog().Get(metadata.TopicName{Namespace: v.namespace, Name: name})
}

func (v *catalogView) withID(topic id.Topic) *catalog.Topic {
	if t := v.coordinator.gateway.Catalog().ByID(topic); t != nil && t.Name.Namespace == v.namespace {
		return t
	}
	return nil
}

func (v *catalogView) all() []*catalog.Topic {
	if v.listed == nil {
		v.listed = slices.DeleteFunc(v.coordinator.gateway.Catalog().List(v.namespace), func(t *catalog.Topic) bool {
			return t.Name.Volatile || catalog.CheckKafkaName(t.Name.Name) != nil
		})
	}
	return v.listed
}

// pattern is a regular expression that must match all of a topic's name. The
// zero pattern matches nothing.
type pattern struct {
	text     string
	compiled *regexp.Regexp
	steps    int
}

func compilePattern(text string) (pattern, error) {
	if text == "" {
		return pattern{}, nil
	}
	if len(text) > maxName {
		return pattern{}, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrInvalidRegex, len(text), maxName)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return pattern{}, fmt.Errorf("%w: %w", ErrInvalidRegex, err)
	}
	p := pattern{text: text, steps: patternSteps(tree)}
	if p.steps > maxPatternSteps {
		return pattern{}, fmt.Errorf("%w: it expands to %d steps, and the limit is %d", ErrInvalidRegex, p.steps, maxPatternSteps)
	}
	if p.compiled, err = regexp.Compile(text); err != nil {
		return pattern{}, fmt.Errorf("%w: %w", ErrInvalidRegex, err)
	}
	p.compiled.Longest() // so that a match of the whole name is the one found
	return p, nil
}

// Matcher compiles a client's regular expression, within the limits of a subscription's,
// to a test of whole names.
func Matcher(text string) (func(name string) bool, error) {
	p, err := compilePattern(text)
	return p.matches, err
}

// patternSteps is about the size of the program that an expression compiles to.
func patternSteps(tree *syntax.Regexp) int {
	steps := 1 + len(tree.Rune)
	for _, sub := range tree.Sub {
		steps += patternSteps(sub)
	}
	if tree.Op == syntax.OpRepeat {
		steps *= max(tree.Min, tree.Max, 1)
	}
	return steps
}

func (p pattern) matches(name string) bool {
	return p.compiled != nil && len(p.compiled.FindString(name)) == len(name)
}

type topicSize struct {
	id         id.Topic
	partitions int32
}

// interest is a subscription. The members of a group that have the same share one.
type interest struct {
	key     string
	names   []string // in order
	pattern pattern
	members int

	resolved []topicSize // by id
	version  uint64      // of the view that it was resolved in
}

func newInterest(names []string, p pattern) *interest {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	key := appendStrings(kbin.AppendCompactArrayLen(nil, len(names)), names...)
	return &interest{key: string(appendStrings(key, p.text)), names: names, pattern: p}
}

func (in *interest) bytes() int {
	return overhead + 2*len(in.key) + 16*len(in.names) + 64*in.pattern.steps + 20*len(in.resolved)
}

func (in *interest) wants(topic string) bool {
	_, named := slices.BinarySearch(in.names, topic)
	return named || in.pattern.matches(topic)
}

func (in *interest) has(log id.Log) bool {
	i, found := slices.BinarySearchFunc(in.resolved, log.Topic, func(t topicSize, topic id.Topic) int {
		return bytes.Compare(t.id[:], topic[:])
	})
	return found && log.Partition >= 0 && log.Partition < in.resolved[i].partitions
}

// resolve is the one place where a subscription becomes topics. It reports
// whether they differ from before.
func (in *interest) resolve(topics topicView) bool {
	in.version = topics.version() // first, so that a change during the reading is seen later
	var resolved []topicSize
	for _, name := range in.names {
		if t := topics.named(name); t != nil {
			resolved = append(resolved, topicSize{t.ID, t.Partitions})
		}
	}
	if in.pattern.compiled != nil {
		for _, t := range topics.all() {
			if in.pattern.matches(t.Name.Name) {
				resolved = append(resolved, topicSize{t.ID, t.Partitions})
			}
		}
	}
	slices.SortFunc(resolved, func(a, b topicSize) int { return bytes.Compare(a.id[:], b.id[:]) })
	resolved = slices.CompactFunc(resolved, func(a, b topicSize) bool { return a.id == b.id })
	changed := !slices.Equal(resolved, in.resolved)
	in.resolved = resolved
	return changed
}
