package catalog

import (
	"fmt"
	"math"
	"time"

	"sluice/metadata"
)

func tiersWith(t metadata.Tiers, o metadata.Policies) metadata.Tiers {
	set(&t.HotClass, o.HotClass)
	set(&t.WarmClass, o.WarmClass)
	setDuration(&t.WarmAfter, o.WarmAfterMs, -1)
	set(&t.Offload, o.Offload)
	setDuration(&t.OffloadAfter, o.OffloadAfterMs, -1)
	set(&t.OffloadBytes, o.OffloadBytes)
	setDuration(&t.OffloadLag, o.OffloadLagMs, -1)
	setDuration(&t.LocalRetention, o.LocalRetentionMs, -1)
	set(&t.LocalRetentionBytes, o.LocalRetentionBytes)
	if ms := o.LocalRetentionMs; ms != nil && *ms != -2 && t.LocalRetention < 0 {
		t.LocalRetention = longestLedgerAge // Kafka's -1 is for ever, and its -2 is unset
	}
	return t
}

// Compaction says whether and when a topic is compacted. A negative time is never.
type Compaction struct {
	// Cleanup is empty until it is set. See Policy.Compacted and Policy.Expires.
	Cleanup metadata.Cleanup
	// Bytes is Pulsar's threshold: so much that is not compacted starts a round. Zero is none.
	Bytes              int64
	TombstoneRetention time.Duration
	MinLag, MaxLag     time.Duration
	MinDirtyRatio      float64
}

func (c Compaction) with(o metadata.Policies) Compaction {
	set(&c.Cleanup, o.Cleanup)
	set(&c.Bytes, o.CompactBytes)
	setDuration(&c.TombstoneRetention, o.TombstoneRetentionMs, -1)
	setDuration(&c.MinLag, o.MinCompactionLagMs, longestLedgerAge)
	setDuration(&c.MaxLag, o.MaxCompactionLagMs, -1)
	set(&c.MinDirtyRatio, o.MinDirtyRatio)
	return c
}

// Compacted reports whether the topic is compacted by Kafka's rules: its dirty ratio and lags.
func (p Policy) Compacted() bool {
	return p.Compaction.Cleanup == metadata.CleanupCompact || p.Compaction.Cleanup == metadata.CleanupCompactDelete
}

// Expires reports whether retention applies. As in Pulsar, a compaction threshold
// keeps each key's last value for good, unless the cleanup policy says otherwise.
func (p Policy) Expires() bool {
	c := p.Compaction
	return c.Cleanup == metadata.CleanupDelete || c.Cleanup == metadata.CleanupCompactDelete || c.Cleanup == "" && c.Bytes == 0
}

func (c *Catalog) checkOffload(o metadata.Policies) error {
	if o.Offload != nil && *o.Offload && !c.cfg.Defaults.Tiers.Offload {
		return fmt.Errorf("%w: remote.storage.enable needs a cluster that was started with --offload-url", ErrInvalidPolicy)
	}
	return nil
}

// leastSaveRate keeps what a crash may have redelivered to the acks of a minute or two.
const leastSaveRate = 0.01

func checkPersistence(p *metadata.Persistence) error {
	if p == nil {
		return nil
	}
	if err := p.Quorum.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidPolicy, err)
	}
	if r := p.SaveRate; r != 0 && !(r >= leastSaveRate && r <= math.MaxInt32) {
		return fmt.Errorf("%w: a cursor is to be stored %v times a second, and that must be 0 or from %v to %d", ErrInvalidPolicy, r, leastSaveRate, math.MaxInt32)
	}
	return nil
}

func checkClass(class *string) error {
	if class == nil || *class == "" || *class == "ssd" || *class == "hdd" {
		return nil
	}
	return fmt.Errorf("%w: a disk class is ssd or hdd, not %.64q", ErrInvalidPolicy, *class)
}

func checkCompaction(o metadata.Policies) error {
	if r := o.MinDirtyRatio; r != nil && !(*r >= 0 && *r <= 1) {
		return fmt.Errorf("%w: min.cleanable.dirty.ratio is %v and must be from 0 to 1", ErrInvalidPolicy, *r)
	}
	if least, most := o.MinCompactionLagMs, o.MaxCompactionLagMs; least != nil && most != nil && *least > *most {
		return fmt.Errorf("%w: min.compaction.lag.ms is %d, which is more than max.compaction.lag.ms, %d", ErrInvalidPolicy, *least, *most)
	}
	if o.Cleanup == nil {
		return nil
	}
	switch *o.Cleanup {
	case metadata.CleanupDelete, metadata.CleanupCompact, metadata.CleanupCompactDelete, metadata.CleanupNone:
		return nil
	default:
		return fmt.Errorf("%w: cleanup.policy is delete, compact, both or neither, not %.64q", ErrInvalidPolicy, *o.Cleanup)
	}
}
