package export

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/compute/export/internal/icetable"
	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	stateVersion = 1
	// maxPartitions keeps an export's record well within what etcd takes.
	maxPartitions = 4096
	// maxBegun bounds the chunked messages that a topic is held back for, and chunkPatience how long for each.
	maxBegun, chunkPatience = 1024, 10 * time.Minute
)

// The two tables of an export.
const (
	rowsTable = iota
	asideTable
	tableKinds
)

// state is an export's record. Its slices are shared, and are copied to be changed.
type state struct {
	Version int                `json:"version"`
	Topic   id.Topic           `json:"topic"`
	Name    metadata.TopicName `json:"name"`

	// These are written by whoever is asked, and each such write raises Asked.
	URL            string `json:"url"`
	Folder         string `json:"folder"`
	UUID           string `json:"uuid"`
	Enabled        bool   `json:"enabled"`
	IntervalMillis int64  `json:"intervalMillis"`
	FileBytes      int64  `json:"fileBytes"`
	Asked          int64  `json:"asked"`

	// Held says that there may be a hold to release, and Started that it was placed and the table found.
	Held    bool `json:"held,omitempty"`
	Started bool `json:"started,omitempty"`

	Run         int64                     `json:"run"`
	Heads       [tableKinds]icetable.Head `json:"heads"`
	Positions   []position                `json:"positions,omitempty"` // by partition; those beyond it are at 0
	CommittedMs int64                     `json:"committedMs,omitempty"`

	// Error is why the export is behind, and Stopped says that this will not pass by itself.
	Error   string `json:"error,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
}

// position is how far a partition is exported.
type position struct {
	Next id.Offset `json:"next"`
	// Missed counts the offsets that had been deleted. Gaps before Since are older than the export.
	Missed int64     `json:"missed,omitempty"`
	Since  id.Offset `json:"since,omitempty"`
	// Begun is the chunked messages whose last chunks are yet to come, oldest first.
	Begun []begun `json:"begun,omitempty"`
}

type begun struct {
	Group      uint64    `json:"group"`
	Offset     id.Offset `json:"offset"`
	AppendTime int64     `json:"appendTime"`
}

func keyOf(topic id.Topic) string { return topic.String() }

func (e *state) check() error {
	if e.Version > stateVersion {
		return fmt.Errorf("the export of %s has format version %d and this build reads up to %d: upgrade this node", e.Name, e.Version, stateVersion)
	}
	return nil
}

func checkPartitions(t *catalog.Topic) error {
	if t.Partitions > maxPartitions {
		return fmt.Errorf("%w: topic %s has %d partitions, and an export follows up to %d", ErrInvalid, t.Name, t.Partitions, maxPartitions)
	}
	return nil
}

// fence ends the current run.
func (e *state) fence() {
	for kind, head := range e.Heads {
		if e.Run > 0 {
			e.Heads[kind] = head.Fenced(e.Run, time.Now())
		}
	}
	e.Run++
}

// positions returns a copy, with one for each of at least n partitions.
func (e *state) positions(n int) []position {
	all := make([]position, max(n, len(e.Positions)))
	copy(all, e.Positions)
	return all
}

func (e *state) offsets() []id.Offset {
	offsets := make([]id.Offset, len(e.Positions))
	for i, p := range e.Positions {
		offsets[i] = p.Next
	}
	return offsets
}

// reached reports whether every partition is exported up to its goal.
func (e *state) reached(goal []id.Offset) bool {
	for i, p := range e.positions(len(goal))[:len(goal)] {
		if p.Next < goal[i] {
			return false
		}
	}
	return true
}

// summary is what a snapshot says of the offsets that it reaches.
func summary(positions []position) map[string]string {
	offsets := make([]string, len(positions))
	for i, p := range positions {
		offsets[i] = strconv.FormatInt(int64(p.Next), 10)
	}
	return map[string]string{"sluice.offsets": strings.Join(offsets, ",")}
}

// skip moves on over offsets that have been deleted.
func (p *position) skip(to id.Offset) {
	p.Missed += int64(max(to-p.Next, 0))
	p.Next = max(p.Next, to)
}

// cross moves on over offsets that are within the log, and hold nothing.
func (p *position) cross(to id.Offset) {
	p.Next = max(p.Next, min(to, p.Since))
	p.skip(to)
}

// chunk notes one of a message's chunks.
func (p *position) chunk(at begun, last bool) {
	same := func(b begun) bool { return b.Group == at.Group }
	p.abandon(at.AppendTime)
	if last {
		p.Begun = slices.DeleteFunc(slices.Clone(p.Begun), same)
	} else if !slices.ContainsFunc(p.Begun, same) {
		p.Begun = append(slices.Clip(p.Begun), at)
	}
}

// abandon stops waiting for the messages that were begun long before a time.
func (p *position) abandon(now int64) {
	for len(p.Begun) > 0 && (now-p.Begun[0].AppendTime > chunkPatience.Milliseconds() || len(p.Begun) > maxBegun) {
		p.Begun = p.Begun[1:]
	}
}

// floor is the first offset that is still needed.
func (p *position) floor() id.Offset {
	if len(p.Begun) > 0 {
		return p.Begun[0].Offset
	}
	return p.Next
}

// limitBegun shares maxBegun among the partitions. Each keeps its oldest, which hold the rest for now.
func limitBegun(positions []position) {
	for i := range positions {
		p := &positions[i]
		p.Begun = p.Begun[:min(len(p.Begun), max(maxBegun/len(positions), 1))]
	}
}
