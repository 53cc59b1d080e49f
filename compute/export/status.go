package export

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/compute/export/internal/icetable"
	"sluice/compute/export/internal/place"
	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// surveyPatience is how long a status waits for the partitions' owners.
	surveyPatience = 5 * time.Second
	maxListedFiles = 500_000
)

// State is how an export stands.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	Delayed  State = "delayed" // by something that may pass
	Stopped  State = "stopped" // until an operator acts
	Disabled State = "disabled"
)

// Status describes an export.
type Status struct {
	Topic            string    `json:"topic"`
	State            State     `json:"state"`
	Location         string    `json:"location"`
	MetadataLocation string    `json:"metadataLocation,omitempty"`
	Rows             int64     `json:"rows"`
	SetAside         int64     `json:"setAside"`
	Missed           int64     `json:"missed"`
	CommittedAt      time.Time `json:"committedAt,omitzero"`
	Error            string    `json:"error,omitempty"`

	CommitIntervalMillis int64       `json:"commitIntervalMillis"`
	FileBytes            int64       `json:"fileBytes"`
	Partitions           []Partition `json:"partitions,omitempty"`
}

// Partition is how far one is exported.
type Partition struct {
	Partition int32 `json:"partition"`
	// Exported is the next offset to be.
	Exported id.Offset `json:"exported"`
	// End is the stable offset. It and Lag are nil while an owner does not answer.
	End *id.Offset `json:"end,omitempty"`
	Lag *int64     `json:"lag,omitempty"`
	// Missed counts the offsets that were, or by now have been, deleted before their export.
	Missed int64 `json:"missed"`
}

// Table is the version of an export's table that readers find.
type Table struct {
	Location         string `json:"location"`
	MetadataLocation string `json:"metadataLocation"`
	SnapshotID       int64  `json:"snapshotId"`
	// Schema is the current one, in Iceberg's JSON.
	Schema        json.RawMessage `json:"schema"`
	Files         []File          `json:"files"`
	SetAsideFiles []File          `json:"setAsideFiles"`
}

// File is a Parquet file.
type File struct {
	Path  string `json:"path"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
}

func (e *state) state() State {
	switch {
	case !e.Enabled:
		return Disabled
	case e.Stopped:
		return Stopped
	case e.Error != "":
		return Delayed
	case !e.Started:
		return Starting
	}
	return Running
}

func (e *state) missed() (n int64) {
	for _, p := range e.Positions {
		n += p.Missed
	}
	return n
}

func (e *state) status() Status {
	s := Status{
		Topic: "persistent://" + e.Name.String(), State: e.state(), Location: place.Location(e.URL, e.Folder), Error: e.Error,
		Rows: e.Heads[rowsTable].Rows, SetAside: e.Heads[asideTable].Rows, Missed: e.missed(),
		CommitIntervalMillis: e.IntervalMillis, FileBytes: e.FileBytes,
	}
	if head := e.Heads[rowsTable].Published(); head.Version > 0 {
		s.MetadataLocation = s.Location + "/" + head.Name()
	}
	if e.CommittedMs != 0 {
		s.CommittedAt = time.UnixMilli(e.CommittedMs).UTC()
	}
	return s
}

// latest returns a topic's record, as it was at some moment after the call began.
func (s *Service) latest(ctx context.Context, t *catalog.Topic) (*state, error) {
	if err := s.shelf.Sync(ctx); err != nil {
		return nil, err
	}
	item, found := s.shelf.Get(keyOf(t.ID))
	if !found {
		return nil, notFound(t)
	}
	return &item.Value, item.Value.check()
}

func notFound(t *catalog.Topic) error {
	return fmt.Errorf("%w: %s; start with sluice export enable", ErrNotFound, t.Name)
}

// Status describes a topic's export, with its partitions.
func (s *Service) Status(ctx context.Context, t *catalog.Topic) (Status, error) {
	e, err := s.latest(ctx, t)
	if err != nil {
		return Status{}, err
	}
	brief, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	extents, err := s.cfg.Client.Survey(brief, t, e.offsets(), false)
	status := e.status()
	for i, p := range e.positions(int(t.Partitions)) {
		partition := Partition{Partition: int32(i), Exported: p.Next}
		if err == nil && i < len(extents) {
			if e.Heads[rowsTable].Version > 0 {
				status.Missed += int64(max(extents[i].Start-p.Next, 0))
				p.skip(extents[i].Start)
			}
			partition.End, partition.Lag = &extents[i].Stable, new(int64(max(extents[i].Stable-max(p.Next, extents[i].Start), 0)))
		}
		partition.Missed = p.Missed
		status.Partitions = append(status.Partitions, partition)
	}
	if err != nil && status.Error == "" {
		status.Error = "the lag is not known: " + err.Error()
	}
	return status, nil
}

// List describes, in order of name, the exports of a namespace's topics that show picks.
func (s *Service) List(ctx context.Context, ns metadata.Namespace, show func(metadata.TopicName) bool) ([]Status, error) {
	if err := s.shelf.Sync(ctx); err != nil {
		return nil, err
	}
	all := []Status{}
	for _, item := range s.shelf.List("") {
		if e := &item.Value; e.Name.Namespace == ns && s.cfg.Gateway.Catalog().ByID(e.Topic) != nil && show(e.Name) {
			all = append(all, e.status())
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return strings.Compare(a.Topic, b.Topic) })
	return all, nil
}

// Table reads a topic's table from its store.
func (s *Service) Table(ctx context.Context, t *catalog.Topic) (Table, error) {
	e, err := s.latest(ctx, t)
	if err != nil {
		return Table{}, err
	}
	for kind, head := range e.Heads {
		e.Heads[kind] = head.Published()
	}
	if e.Heads[rowsTable].Version == 0 {
		return Table{}, e.behind("its table is yet to be made")
	}
	at, release, err := s.stores.place(e)
	if err != nil {
		return Table{}, err
	}
	defer release()
	ts, err := loadTables(ctx, at, e)
	if err != nil {
		return Table{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	rows := ts[rowsTable]
	table := Table{Location: at.Location(), MetadataLocation: at.Path(rows.Head.Name()), SnapshotID: rows.SnapshotID()}
	current, _ := rows.Schema()
	if table.Schema, err = json.Marshal(current); err != nil {
		return Table{}, err
	}
	if table.Files, err = listFiles(ctx, rows); err != nil {
		return Table{}, err
	}
	table.SetAsideFiles, err = listFiles(ctx, ts[asideTable])
	return table, err
}

func listFiles(ctx context.Context, t *icetable.Table) ([]File, error) {
	files := []File{}
	err := t.Files(ctx, nil, func(f icetable.File) error {
		if files = append(files, File{t.Place().Path(f.Name), f.Rows, f.Size}); len(files) > maxListedFiles {
			return fmt.Errorf("the table has more than %d files; give an Iceberg reader its metadata location", maxListedFiles)
		}
		return nil
	})
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files, err
}

// behind is an ErrUnavailable with the export's own last error.
func (e *state) behind(what string) error {
	if e.Error != "" {
		what += ": " + e.Error
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, what)
}
