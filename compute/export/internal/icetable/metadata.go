package icetable

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
)

const (
	// maxSnapshots and maxHistoryBytes bound the history, however often versions come and whatever their summaries hold.
	maxSnapshots, maxHistoryBytes = 100, 1 << 20
	// spareSchemas is how many are kept that no snapshot has, for their files to be merged.
	spareSchemas = 16

	// layoutProperty is the version of what this package adds to Iceberg's format.
	layoutProperty, layoutVersion = "sluice.layout", "1"
	// replacedProperty lists, with spaces between, the objects that this version is the first not to need.
	replacedProperty = "sluice.replaced"
)

// metadata is a table's metadata file, by Iceberg's specification.
type metadata struct {
	FormatVersion      int                     `json:"format-version"`
	UUID               string                  `json:"table-uuid"`
	Location           string                  `json:"location"`
	LastSequenceNumber int64                   `json:"last-sequence-number"`
	LastUpdatedMs      int64                   `json:"last-updated-ms"`
	LastColumnID       int                     `json:"last-column-id"`
	Schemas            []*iceberg.Schema       `json:"schemas"`
	CurrentSchemaID    int                     `json:"current-schema-id"`
	Specs              []iceberg.PartitionSpec `json:"partition-specs"`
	DefaultSpecID      int                     `json:"default-spec-id"`
	LastPartitionID    int                     `json:"last-partition-id"`
	SortOrders         json.RawMessage         `json:"sort-orders"`
	DefaultSortOrderID int                     `json:"default-sort-order-id"`
	Properties         map[string]string       `json:"properties"`
	CurrentSnapshotID  int64                   `json:"current-snapshot-id"`
	Snapshots          []snapshot              `json:"snapshots"` // oldest first
	Refs               map[string]ref          `json:"refs"`
	SnapshotLog        []logEntry              `json:"snapshot-log"`
	MetadataLog        []logEntry              `json:"metadata-log"`
}

type snapshot struct {
	ID           int64             `json:"snapshot-id"`
	Parent       *int64            `json:"parent-snapshot-id,omitempty"`
	Sequence     int64             `json:"sequence-number"`
	TimestampMs  int64             `json:"timestamp-ms"`
	ManifestList string            `json:"manifest-list"`
	Summary      map[string]string `json:"summary"`
	SchemaID     int               `json:"schema-id"`
}

type ref struct {
	SnapshotID int64  `json:"snapshot-id"`
	Type       string `json:"type"`
}

type logEntry struct {
	TimestampMs  int64  `json:"timestamp-ms"`
	SnapshotID   int64  `json:"snapshot-id,omitempty"`
	MetadataFile string `json:"metadata-file,omitempty"`
}

func parseMetadata(data []byte) (m metadata, err error) {
	switch err := json.Unmarshal(data, &m); {
	case err != nil:
		return m, err
	case m.FormatVersion != formatVersion || m.Properties[layoutProperty] != layoutVersion:
		return m, fmt.Errorf("it has format version %d and layout %q, and this build reads %d and %q: upgrade this node",
			m.FormatVersion, m.Properties[layoutProperty], formatVersion, layoutVersion)
	case len(m.Snapshots) == 0 || len(m.Specs) != 1 || slices.Contains(m.Schemas, nil) || m.schema(m.CurrentSchemaID) == nil:
		return m, errors.New("it lacks a snapshot, its schema or its partitioning")
	}
	return m, nil
}

// current is the zero value before the first version.
func (m *metadata) current() snapshot {
	if len(m.Snapshots) == 0 {
		return snapshot{}
	}
	return m.Snapshots[len(m.Snapshots)-1]
}

func (m *metadata) schema(id int) *iceberg.Schema {
	for _, s := range m.Schemas {
		if s.ID == id {
			return s
		}
	}
	return nil
}

// expired is how many of the oldest snapshots are to go: those that were replaced before a time, and those too many.
func (m *metadata) expired(before time.Time) int {
	first, size := len(m.Snapshots)-1, 0
	for ; first > 0 && len(m.Snapshots)-first < maxSnapshots && m.Snapshots[first].TimestampMs >= before.UnixMilli(); first-- {
		for key, value := range m.Snapshots[first].Summary {
			size += len(key) + len(value)
		}
		if size > maxHistoryBytes {
			break
		}
	}
	return first
}

// trim drops what has expired, and writes the logs from what is left. It changes nothing in place.
func (m *metadata) trim(version int64, before time.Time) {
	m.Snapshots = m.Snapshots[m.expired(before):]
	m.SnapshotLog, m.MetadataLog = []logEntry{}, []logEntry{}
	used := map[int]bool{}
	for _, s := range m.Snapshots {
		used[s.SchemaID] = true
		m.SnapshotLog = append(m.SnapshotLog, logEntry{TimestampMs: s.TimestampMs, SnapshotID: s.ID})
		if s.Sequence < version {
			m.MetadataLog = append(m.MetadataLog, logEntry{TimestampMs: s.TimestampMs, MetadataFile: m.Location + "/" + versionName(s.Sequence)})
		}
	}
	m.Schemas = slices.DeleteFunc(slices.Clone(m.Schemas), func(s *iceberg.Schema) bool {
		return !used[s.ID] && s.ID < m.CurrentSchemaID-spareSchemas
	})
}
