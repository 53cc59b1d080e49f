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
	// version changes when a topic comes, goes or grows, or rights change. It is never zero.
	version() uint64
	named(name string) *catalog.Topic
	withID(topic id.Topic) *catalog.Topic
	all() []*catalog.Topic
	// guarded reports whether a pattern matches only what its Viewer may describe.
	guarded() bool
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

func (v *catalogView) guarded() bool { return v.coordinator.gateway.Auth().Enforced() }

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

// Viewer is the principal behind a member. It is not stored: every heartbeat brings it.
type Viewer struct {
	// Name is the same for members that have the same rights.
	Name string
	// Describes reports whether it may describe a topic, and Valid whether its credential is still good.
	Describes func(*catalog.Topic) bool
	Valid     func() bool
}

// interest is a subscription. The members of a group that have the same share one,
// but one with a pattern only if they have the same viewer too.
type interest struct {
	key     string // stored, and then the viewer's name
	stored  string
	viewer  Viewer
	names   []string // in order
	pattern pattern
	members int

	resolved []topicSize // by id
	version  uint64      // of the view that it was resolved in
	blind    bool        // that was without a valid viewer
}

func newInterest(names []string, p pattern) *interest {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	key := appendStrings(kbin.AppendCompactArrayLen(nil, len(names)), names...)
	stored := string(appendStrings(key, p.text))
	return &interest{key: stored, stored: stored, names: names, pattern: p}
}

// seenBy returns the same subscription for a viewer.
func (in *interest) seenBy(v Viewer) *interest {
	if in.pattern.compiled == nil || in.viewer.Name == v.Name {
		return in
	}
	key := in.stored + v.Name
	return &interest{key: key, stored: key[:len(in.stored)], names: in.names, pattern: in.pattern, viewer: v}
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
// whether they differ from before. given returns the topics that its members have.
func (in *interest) resolve(topics topicView, given func() map[id.Topic]bool) bool {
	in.version = topics.version() // first, so that a change during the reading is seen later
	var resolved []topicSize
	for _, name := range in.names {
		if t := topics.named(name); t != nil {
			resolved = append(resolved, topicSize{t.ID, t.Partitions})
		}
	}
	for _, t := range in.matched(topics, given) {
		resolved = append(resolved, topicSize{t.ID, t.Partitions})
	}
	slices.SortFunc(resolved, func(a, b topicSize) int { return bytes.Compare(a.id[:], b.id[:]) })
	resolved = slices.CompactFunc(resolved, func(a, b topicSize) bool { return a.id == b.id })
	changed := !slices.Equal(resolved, in.resolved)
	in.resolved = resolved
	return changed
}

// matched returns the topics of the pattern that its viewer may describe. While that
// is unknown, as under a new coordinator, the members keep theirs and gain none.
func (in *interest) matched(topics topicView, given func() map[id.Topic]bool) (matched []*catalog.Topic) {
	if in.pattern.compiled == nil {
		return nil
	}
	for _, t := range topics.all() {
		if in.pattern.matches(t.Name.Name) {
			matched = append(matched, t)
		}
	}
	if !topics.guarded() {
		return matched
	}
	if in.viewer.Name != "" {
		seen := slices.DeleteFunc(slices.Clone(matched), func(t *catalog.Topic) bool { return !in.viewer.Describes(t) })
		if in.blind = !in.viewer.Valid(); !in.blind {
			return seen
		}
	}
	kept := given()
	return slices.DeleteFunc(matched, func(t *catalog.Topic) bool { return !kept[t.ID] })
}
