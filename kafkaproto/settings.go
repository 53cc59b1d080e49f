package kafkaproto

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/metadata"
)

// setting is one of Kafka's configs. It is enforced, or limited to the
// values that describe what Sluice does, or has no meaning here and is only kept.
type setting struct {
	name string
	kind kmsg.ConfigType
	doc  string
	// least and most bound a number.
	least, most int64
	// words is what a string may be, unless valid is there to say.
	words    []string
	valid    func(string) bool
	readOnly bool
	internal bool // described only where it is set

	// An enforced setting is a view of one of the topic's policies.
	view   *view
	broker string // Kafka's name for its default

	// The others are kept by name.
	fallback string
	acts     bool // and read by that name
	fixed    bool // only the fallback is accepted
	limited  bool // the bounds are narrower than Kafka's
}

// view shows one of a topic's policies as text. set is given only what has been checked.
type view struct {
	get       func(*metadata.Policies) (value string, set bool)
	set       func(p *metadata.Policies, value string)
	unset     func(*metadata.Policies)
	inherited func(*catalog.Policy) string
}

func viewOf[T any](field func(*metadata.Policies) **T, inherited func(*catalog.Policy) T, format func(T) string, parse func(string) (T, error)) *view {
	return &view{
		get: func(p *metadata.Policies) (string, bool) {
			if v := *field(p); v != nil {
				return format(*v), true
			}
			return "", false
		},
		set:       func(p *metadata.Policies, value string) { v, _ := parse(value); *field(p) = &v },
		unset:     func(p *metadata.Policies) { *field(p) = nil },
		inherited: func(p *catalog.Policy) string { return format(inherited(p)) },
	}
}

func whole(field func(*metadata.Policies) **int64, inherited func(*catalog.Policy) int64) *view {
	return viewOf(field, inherited,
		func(n int64) string { return strconv.FormatInt(n, 10) }, func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
}

const (
	cleanupPolicy = "cleanup.policy"
	gzipLevel     = "compression.gzip.level"
	remoteEnable  = "remote.storage.enable"
	copyDisable   = "remote.log.copy.disable"

	forRecompress = "Only compaction compresses, at each codec's usual level."
	forFlush      = "Every write is synced before it is acknowledged."
	forIndex      = "Ledgers have no index files."
	forFollowers  = "There are no follower replicas."

	longest = "9223372036854775807"
)

// settings is every topic config of Kafka 4, with those for schemas, and is never modified.
// A test holds docs/kafka.md to it.
var settings = []setting{
	{
		name: "retention.ms", kind: kmsg.ConfigTypeLong, least: -1, most: math.MaxInt64, broker: "log.retention.ms",
		doc:  "How long records are kept; -1 is for ever.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.RetentionMs }, func(p *catalog.Policy) int64 { return millisOr(p.Retention, -1) }),
	},
	{
		name: "retention.bytes", kind: kmsg.ConfigTypeLong, least: -1, most: math.MaxInt64, broker: "log.retention.bytes",
		doc:  "How much of each partition is kept; -1 is all.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.RetentionBytes }, func(p *catalog.Policy) int64 { return max(p.RetentionBytes, -1) }),
	},
	{
		name: "max.message.bytes", kind: kmsg.ConfigTypeInt, least: 1, most: catalog.MaxMessageBytes, broker: "message.max.bytes",
		doc:  "The largest batch, as sent; at most 64 MiB.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.MaxMessageBytes }, func(p *catalog.Policy) int64 { return int64(p.MaxMessageBytes) }),
	},
	{
		name: "segment.bytes", kind: kmsg.ConfigTypeInt, least: 1 << 20, most: math.MaxInt32, broker: "log.segment.bytes",
		doc:  "The size at which a ledger is sealed.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.LedgerMaxBytes }, func(p *catalog.Policy) int64 { return min(p.LedgerMaxBytes, math.MaxInt32) }),
	},
	{
		name: "segment.ms", kind: kmsg.ConfigTypeLong, least: 1, most: math.MaxInt64, broker: "log.roll.ms",
		doc:  "The age at which a ledger is sealed.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.LedgerMaxAgeMs }, func(p *catalog.Policy) int64 { return p.LedgerMaxAge.Milliseconds() }),
	},
	{
		name: "message.timestamp.before.max.ms", kind: kmsg.ConfigTypeLong, most: math.MaxInt64, broker: "log.message.timestamp.before.max.ms",
		doc:  "How far in the past a record's time may be.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.TimestampBeforeMaxMs }, func(p *catalog.Policy) int64 { return millisOr(p.TimestampBeforeMax, math.MaxInt64) }),
	},
	{
		name: "message.timestamp.after.max.ms", kind: kmsg.ConfigTypeLong, most: math.MaxInt64, broker: "log.message.timestamp.after.max.ms",
		doc:  "How far in the future a record's time may be.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.TimestampAfterMaxMs }, func(p *catalog.Policy) int64 { return millisOr(p.TimestampAfterMax, math.MaxInt64) }),
	},
	{
		name: metadata.TimestampType, kind: kmsg.ConfigTypeString, words: []string{metadata.CreateTime, metadata.LogAppendTime}, broker: "log.message.timestamp.type",
		doc: "LogAppendTime gives records the gateway's time, and the two limits above do not apply.", view: timestampView(),
	},
	{
		name: cleanupPolicy, kind: kmsg.ConfigTypeList, broker: "log.cleanup.policy", fallback: "delete",
		doc: "delete, compact, both, or neither to keep every record.", view: cleanupView(),
	},
	{
		name: "delete.retention.ms", kind: kmsg.ConfigTypeLong, most: math.MaxInt64, broker: "log.cleaner.delete.retention.ms",
		doc:  "How long a tombstone stays after the round of compaction that passed it.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.TombstoneRetentionMs }, func(p *catalog.Policy) int64 { return millisOr(p.Compaction.TombstoneRetention, math.MaxInt64) }),
	},
	{
		name: "min.compaction.lag.ms", kind: kmsg.ConfigTypeLong, most: math.MaxInt64, broker: "log.cleaner.min.compaction.lag.ms",
		doc:  "How long a record is safe from compaction.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.MinCompactionLagMs }, func(p *catalog.Policy) int64 { return p.Compaction.MinLag.Milliseconds() }),
	},
	{
		name: "max.compaction.lag.ms", kind: kmsg.ConfigTypeLong, least: 1, most: math.MaxInt64, broker: "log.cleaner.max.compaction.lag.ms",
		doc:  "The age at which a record starts a round, and has its ledger sealed.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.MaxCompactionLagMs }, func(p *catalog.Policy) int64 { return millisOr(p.Compaction.MaxLag, math.MaxInt64) }),
	},
	{
		name: "min.cleanable.dirty.ratio", kind: kmsg.ConfigTypeDouble, most: 1, broker: "log.cleaner.min.cleanable.ratio",
		doc: "A round starts once more than this share of the sealed bytes is not compacted.",
		view: viewOf(func(p *metadata.Policies) **float64 { return &p.MinDirtyRatio }, func(p *catalog.Policy) float64 { return p.Compaction.MinDirtyRatio },
			formatDouble, func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }),
	},
	{
		name: remoteEnable, kind: kmsg.ConfigTypeBoolean,
		doc: "Whether ledgers are offloaded; by default, whether the cluster has a bucket. Turning it off deletes nothing.",
		view: viewOf(func(p *metadata.Policies) **bool { return &p.Offload }, func(p *catalog.Policy) bool { return p.Tiers.Offload },
			strconv.FormatBool, strconv.ParseBool),
	},
	{name: copyDisable, kind: kmsg.ConfigTypeBoolean, fallback: "false", doc: "Stops offload. What is in the bucket can still be read."},
	{
		name: "remote.copy.lag.ms", kind: kmsg.ConfigTypeLong, least: -1, most: math.MaxInt64, broker: "log.remote.copy.lag.ms",
		doc:  "The time from a ledger's seal to its upload; -1 leaves it to the other limits.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.OffloadAfterMs }, func(p *catalog.Policy) int64 { return millisOr(p.Tiers.OffloadAfter, -1) }),
	},
	{
		name: "remote.copy.lag.bytes", kind: kmsg.ConfigTypeLong, least: -1, most: math.MaxInt64, broker: "log.remote.copy.lag.bytes",
		doc:  "A ledger is uploaded once it and those after it hold more; -1 leaves it to the other limits.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.OffloadBytes }, func(p *catalog.Policy) int64 { return max(p.Tiers.OffloadBytes, -1) }),
	},
	{
		name: "local.retention.ms", kind: kmsg.ConfigTypeLong, least: -2, most: math.MaxInt64, broker: "log.local.retention.ms",
		doc:  "The age at which records leave the bookies for the bucket; -1 is never. If neither local limit is set, they leave after the deletion lag.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.LocalRetentionMs }, localRetentionMs),
	},
	{
		name: "local.retention.bytes", kind: kmsg.ConfigTypeLong, least: -2, most: math.MaxInt64, broker: "log.local.retention.bytes",
		doc:  "How much of each partition stays on the bookies; -1 and -2 set no limit.",
		view: whole(func(p *metadata.Policies) **int64 { return &p.LocalRetentionBytes }, localRetentionBytes),
	},
	{
		name: schemaValidation, kind: kmsg.ConfigTypeBoolean, internal: true, view: validationView(schemaValidation),
		doc: "Refuses records that do not match the topic's schema. Described only if it is set or on.",
	},
	{
		name: confluentValidation, kind: kmsg.ConfigTypeBoolean, internal: true, view: validationView(confluentValidation),
		doc: "Another name for the above. Described only if it is set.",
	},
	{
		name: "sluice.schema.prefix", kind: kmsg.ConfigTypeBoolean, internal: true, view: prefixView(),
		doc: "Adds Confluent's prefix to Pulsar's messages, and strips it for Pulsar's consumers. Described only if it is set or on.",
	},

	fixed("remote.log.delete.on.disable", kmsg.ConfigTypeBoolean, "false", "", "Turning offload off never deletes records; DeleteRecords does."),
	fixed("compression.type", kmsg.ConfigTypeString, "producer", "compression.type", "Batches are stored as they came."),
	fixed("errors.deadletterqueue.group.enable", kmsg.ConfigTypeBoolean, "false", "", "A share group has no dead-letter topic."),
	{
		name: "max.decompressed.message.bytes", kind: kmsg.ConfigTypeInt, least: record.MaxInflatedBytes, most: math.MaxInt32,
		fallback: "67108864", limited: true, doc: "A batch may decompress to 64 MiB; a lower limit is refused.",
	},

	keptInt(gzipLevel, "-1", -1, 9, forRecompress),
	keptInt("compression.lz4.level", "9", 1, 17, forRecompress),
	keptInt("compression.zstd.level", "3", -131072, 22, forRecompress),
	keptLong("flush.messages", longest, 1, forFlush),
	keptLong("flush.ms", longest, 0, forFlush),
	keptInt("index.interval.bytes", "4096", 0, math.MaxInt32, forIndex),
	keptInt("segment.index.bytes", "10485760", 4, math.MaxInt32, forIndex),
	keptLong("segment.jitter.ms", "0", 0, "Sealing a ledger is too cheap to need spreading."),
	keptLong("file.delete.delay.ms", "60000", 0, "Bookies collect deleted ledgers by themselves."),
	keptBool("preallocate", "Bookies manage their own files."),
	keptInt("min.insync.replicas", "1", 1, math.MaxInt32, "The cluster's ack quorum decides."),
	keptBool("unclean.leader.election.enable", "A new owner always has every acknowledged record."),
	{name: "leader.replication.throttled.replicas", kind: kmsg.ConfigTypeList, doc: forFollowers},
	{name: "follower.replication.throttled.replicas", kind: kmsg.ConfigTypeList, doc: forFollowers},
}

func fixed(name string, kind kmsg.ConfigType, value, broker, doc string) setting {
	return setting{name: name, kind: kind, fallback: value, fixed: true, broker: broker, doc: doc}
}

func keptInt(name, fallback string, least, most int64, doc string) setting {
	return setting{name: name, kind: kmsg.ConfigTypeInt, fallback: fallback, least: least, most: most, doc: doc}
}

func keptLong(name, fallback string, least int64, doc string) setting {
	return setting{name: name, kind: kmsg.ConfigTypeLong, fallback: fallback, least: least, most: math.MaxInt64, doc: doc}
}

func keptBool(name, doc string) setting {
	return setting{name: name, kind: kmsg.ConfigTypeBoolean, fallback: "false", doc: doc}
}

func millisOr(d time.Duration, noLimit int64) int64 {
	if d < 0 {
		return noLimit
	}
	return d.Milliseconds()
}

func localRetentionMs(p *catalog.Policy) int64 {
	const forEver = 100 * 365 * 24 * time.Hour
	if p.Tiers.LocalRetention >= forEver {
		return -1
	}
	return millisOr(p.Tiers.LocalRetention, -2)
}

func localRetentionBytes(p *catalog.Policy) int64 {
	if p.Tiers.LocalRetentionBytes < 0 {
		return -2
	}
	return p.Tiers.LocalRetentionBytes
}

// formatDouble always has a point, as Java's does.
func formatDouble(f float64) string {
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func timestampView() *view {
	return &view{
		get: func(p *metadata.Policies) (string, bool) {
			value, set := p.Kafka[metadata.TimestampType]
			return value, set
		},
		set:   func(p *metadata.Policies, value string) { keepByName(p, metadata.TimestampType, value) },
		unset: func(p *metadata.Policies) { delete(p.Kafka, metadata.TimestampType) },
		inherited: func(p *catalog.Policy) string {
			if p.LogTime {
				return metadata.LogAppendTime
			}
			return metadata.CreateTime
		},
	}
}

// cleanupView remembers the order of the two words: tools that keep a topic as it
// was declared compare the text.
func cleanupView() *view {
	const reversed = "delete,compact"
	words := func(c metadata.Cleanup) string {
		if c == metadata.CleanupNone {
			return ""
		}
		return string(c)
	}
	return &view{
		get: func(p *metadata.Policies) (string, bool) {
			switch {
			case p.Cleanup == nil:
				return "", false
			case *p.Cleanup == metadata.CleanupCompactDelete && p.Kafka[cleanupPolicy] == reversed:
				return reversed, true
			}
			return words(*p.Cleanup), true
		},
		set: func(p *metadata.Policies, value string) {
			switch p.Cleanup = new(metadata.Cleanup(value)); value {
			case "":
				*p.Cleanup = metadata.CleanupNone
			case reversed:
				*p.Cleanup = metadata.CleanupCompactDelete
				keepByName(p, cleanupPolicy, reversed)
			}
		},
		unset: func(p *metadata.Policies) { p.Cleanup = nil },
		inherited: func(p *catalog.Policy) string {
			switch {
			case p.Compaction.Cleanup != "":
				return words(p.Compaction.Cleanup)
			case p.Expires():
				return string(metadata.CleanupDelete)
			}
			return string(metadata.CleanupCompact) // by Pulsar's threshold
		},
	}
}
