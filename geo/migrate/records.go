package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

// Refusals: after one of these, nothing was changed.
var (
	ErrNoMigration = errors.New("the namespace has no migration")
	ErrInvalid     = errors.New("invalid request")
	ErrConflict    = errors.New("the migration is in the wrong state")
	// ErrSource says that the source could not be asked, or refused to answer.
	ErrSource = errors.New("the source did not answer")
)

const maxPatterns, maxPatternBytes = 64, 64 << 10

// migration is what is stored for a namespace, under its name and a slash.
type migration struct {
	Source    source.Settings `json:"source"`
	ClusterID string          `json:"clusterId"`
	// Patterns choose the source's topics. One must match the whole name.
	Patterns []string `json:"patterns"`
	// Rate bounds the replay of the whole cluster, in bytes a second. Zero is no bound.
	Rate      int64 `json:"rate,omitempty"`
	StartedMs int64 `json:"startedMs"`
	// Registry is the source's, if schemas follow.
	Registry *source.Registry `json:"registry,omitempty"`
	// Settled says that every topic was promoted, since when rules, quotas and schemas are this cluster's own.
	Settled bool `json:"settled,omitempty"`
}

// phase is how far a topic has come.
type phase string

const (
	following phase = "following"
	holding   phase = "holding"
	promoted  phase = "promoted"
	returning phase = "returning"
	returned  phase = "returned"
)

func (p phase) copies() bool { return p == following || p == holding }

func (p phase) mode() metadata.WriteMode {
	switch p {
	case following, holding:
		return metadata.WriteForward
	case promoted:
		return metadata.WriteLocal
	default:
		return metadata.WriteFenced
	}
}

// passage is what is stored for a topic, under its full name.
type passage struct {
	// Topic is ours, and zero if it could not be made. Source is the id that the source gave its own.
	Topic  id.Topic `json:"topic"`
	Source id.Topic `json:"source"`
	Phase  phase    `json:"phase"`
	// Problem has stopped the copy.
	Problem string `json:"problem,omitempty"`
	// Configs are those that were last taken from the source.
	Configs map[string]string `json:"configs,omitempty"`

	// Hold tells one attempt at promotion from the next.
	Hold uint64 `json:"hold,omitempty"`
	// Ends are the source's, by partition, from when a hold has drained.
	Ends []id.Offset `json:"ends,omitempty"`
	// HeldMs is for how long promotion held writes.
	HeldMs int64 `json:"heldMs,omitempty"`
	// Strays counts the offsets that the source has past Ends.
	Strays int64 `json:"strays,omitempty"`

	// Producer copies records back, to partitions that then ended at Bases.
	Producer id.Producer `json:"producer,omitempty"`
	Bases    []id.Offset `json:"bases,omitempty"`
	// Notes say what a rollback could not keep.
	Notes []string `json:"notes,omitempty"`
}

func (p passage) running() bool { return p.Phase.copies() && p.Problem == "" }

// offsetAt is 0 for a partition that was added later.
func offsetAt(offsets []id.Offset, partition int32) id.Offset {
	if int(partition) < len(offsets) {
		return offsets[partition]
	}
	return 0
}

func keyOf(ns metadata.Namespace, topic string) string { return ns.String() + "/" + topic }

// selector chooses topics by their whole names.
type selector []*regexp.Regexp

// newSelector takes an empty pattern for all.
func newSelector(patterns ...string) (s selector, err error) {
	for _, pattern := range patterns {
		if pattern == "" {
			pattern = ".*"
		}
		if len(pattern) > maxPatternBytes {
			return nil, fmt.Errorf("%w: a pattern of topics may have %d bytes", ErrInvalid, maxPatternBytes)
		}
		whole, err := regexp.Compile(pattern)
		if err == nil {
			whole, err = regexp.Compile("^(?:" + pattern + ")$")
		}
		if err != nil {
			return nil, fmt.Errorf("%w: the pattern of topics: %w", ErrInvalid, err)
		}
		s = append(s, whole)
	}
	return s, nil
}

func (s selector) matches(topic string) bool {
	return slices.ContainsFunc(s, func(r *regexp.Regexp) bool { return r.MatchString(topic) })
}
