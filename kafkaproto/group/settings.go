package group

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/offsets"
	"sluice/metadata"
)

// Kafka's names for the settings that act.
const (
	ConfigConsumerSessionTimeout    = "consumer.session.timeout.ms"
	ConfigConsumerHeartbeatInterval = "consumer.heartbeat.interval.ms"
	ConfigShareSessionTimeout       = "share.session.timeout.ms"
	ConfigShareHeartbeatInterval    = "share.heartbeat.interval.ms"
	ConfigShareLockDuration         = "share.record.lock.duration.ms"
	ConfigShareDeliveryLimit        = "share.delivery.count.limit"
	ConfigShareMaxLocks             = "share.partition.max.record.locks"
	ConfigShareOffsetReset          = "share.auto.offset.reset"
	ConfigShareIsolation            = "share.isolation.level"
	ConfigShareRenew                = "share.renew.acknowledge.enable"
)

// Settings is the configs in force for one group.
type Settings struct {
	ConsumerSessionTimeout, ConsumerHeartbeatInterval time.Duration

	ShareSessionTimeout, ShareHeartbeatInterval time.Duration
	ShareLockDuration                           time.Duration
	ShareDeliveryLimit                          int
	ShareMaxLocks                               int // of one partition
	ShareOffsetReset                            OffsetReset
	ShareReadCommitted                          bool
	ShareRenew                                  bool // whether a member may renew a lock
}

// OffsetReset says where a share group starts in a partition. The zero value is the end.
type OffsetReset struct {
	Earliest bool
	// With ByDuration, it starts at the first record that is no older than Duration.
	ByDuration bool
	Duration   time.Duration
}

// SettingsOf reads only memory, and is cheap enough to call for each request.
func SettingsOf(c *catalog.Catalog, name offsets.Group) Settings {
	return SettingsFrom(c.GroupSettings(metadata.GroupName(name)))
}

// SettingsFrom is Kafka's defaults, overridden by values that have been checked.
func SettingsFrom(values map[string]string) Settings {
	number := func(name string, fallback int) int {
		if text, set := values[name]; set {
			if n, err := strconv.Atoi(text); err == nil {
				return n
			}
		}
		return fallback
	}
	millis := func(name string, fallback int) time.Duration {
		return time.Duration(number(name, fallback)) * time.Millisecond
	}
	reset, _ := ParseOffsetReset(values[ConfigShareOffsetReset])
	return Settings{
		ConsumerSessionTimeout:    millis(ConfigConsumerSessionTimeout, 45_000),
		ConsumerHeartbeatInterval: millis(ConfigConsumerHeartbeatInterval, 5000),
		ShareSessionTimeout:       millis(ConfigShareSessionTimeout, 45_000),
		ShareHeartbeatInterval:    millis(ConfigShareHeartbeatInterval, 5000),
		ShareLockDuration:         millis(ConfigShareLockDuration, 30_000),
		ShareDeliveryLimit:        number(ConfigShareDeliveryLimit, 5),
		ShareMaxLocks:             number(ConfigShareMaxLocks, 2000),
		ShareOffsetReset:          reset,
		ShareReadCommitted:        values[ConfigShareIsolation] == "read_committed",
		ShareRenew:                values[ConfigShareRenew] != "false",
	}
}

// isoDuration is ISO 8601's PnDTnHnMn.nS, with the signs that Java allows.
var isoDuration = regexp.MustCompile(`(?i)^([-+]?)P(?:([-+]?\d+)D)?(T(?:([-+]?\d+)H)?(?:([-+]?\d+)M)?(?:([-+]?\d+(?:[.,]\d{0,9})?)S)?)?$`)

// ParseOffsetReset reads a value of share.auto.offset.reset.
func ParseOffsetReset(text string) (reset OffsetReset, ok bool) {
	text, byDuration := strings.CutPrefix(text, "by_duration:")
	if !byDuration {
		return OffsetReset{Earliest: text == "earliest"}, text == "earliest" || text == "latest"
	}
	m := isoDuration.FindStringSubmatch(text)
	if m == nil || len(m[3]) == 1 || m[2]+m[3] == "" {
		return OffsetReset{}, false
	}
	var nanos float64
	for i, unit := range [...]time.Duration{2: 24 * time.Hour, 4: time.Hour, 5: time.Minute, 6: time.Second} {
		if unit > 0 && m[i] != "" {
			n, err := strconv.ParseFloat(strings.Replace(m[i], ",", ".", 1), 64)
			if err != nil || math.Abs(n) > math.MaxInt64 {
				return OffsetReset{}, false
			}
			nanos += n * float64(unit)
		}
	}
	if m[1] == "-" {
		nanos = -nanos
	}
	if nanos < 0 {
		return OffsetReset{}, false
	}
	const century = float64(100 * 365 * 24 * time.Hour) // before any record, and safe to subtract from a time
	return OffsetReset{ByDuration: true, Duration: time.Duration(math.Round(min(nanos, century)))}, true
}
