package export

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/icetable"
	"sluice/compute/export/internal/place"
	"sluice/metadata"
	"sluice/offload/store"
)

const (
	// defaultFolder is beside offload's own, which is named by the cluster's id.
	defaultFolder = "tables"
	asideFolder   = "set-aside"
	maxNameRunes  = 64
)

// stores shares one store, and so its connections, among all that use a URL.
type stores struct {
	open func(string) (store.Store, error)

	mu    sync.Mutex
	byURL map[string]*sharedStore
}

type sharedStore struct {
	store.Store
	users int
}

// place returns where an export's table is, until release is called.
func (s *stores) place(e *state) (_ place.Place, release func(), err error) {
	url := e.URL
	s.mu.Lock()
	defer s.mu.Unlock()
	shared := s.byURL[url]
	if shared == nil {
		shared = &sharedStore{}
		if shared.Store, err = s.open(url); err != nil { // which contacts nothing
			return place.Place{}, nil, err
		}
		s.byURL[url] = shared
	}
	shared.users++
	return place.New(shared, url, e.Folder), func() {
		s.mu.Lock()
		shared.users--
		last := shared.users == 0
		if last {
			delete(s.byURL, url)
		}
		s.mu.Unlock()
		if last {
			_ = shared.Close() // whatever was written is durable already
		}
	}, nil
}

// newFolder names a new table. No two share a folder, whatever their topics are called.
func newFolder(name metadata.TopicName) (folder, uuid string) {
	uuid = uuidOf(rand.Text())
	return fmt.Sprintf("%s/%s/%s-%s", safe(name.Namespace.Tenant), safe(name.Namespace.Name), safe(name.Name), uuid[24:]), uuid
}

func uuidOf(seed string) string {
	b := sha256.Sum256([]byte(seed))
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

// safe makes a name one that every store takes, and that no reader takes for a partition's.
func safe(name string) string {
	runes := []rune(name)
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, string(runes[:min(len(runes), maxNameRunes)]))
	if strings.HasPrefix(name, ".") {
		return "_" + name
	}
	return name
}

// tables is an export's, by kind.
type tables [tableKinds]*icetable.Table

// loadTables reads the versions that a record names. One that has none yet is empty.
func loadTables(ctx context.Context, at place.Place, e *state) (ts tables, err error) {
	ts[rowsTable] = icetable.New(at, e.Heads[rowsTable], e.Run, e.UUID, columns.Initial(), true)
	ts[asideTable] = icetable.New(at.Sub(asideFolder), e.Heads[asideTable], e.Run, uuidOf(e.UUID), columns.AsideSchema(), false)
	for kind, t := range ts {
		if t.Head.Version > 0 {
			if ts[kind], err = icetable.Load(ctx, t.Place(), t.Head, e.Run); err != nil {
				return ts, explain(err)
			}
		}
	}
	return ts, nil
}

func explain(err error) error {
	if errors.Is(err, icetable.ErrMissing) {
		return fmt.Errorf("%w; every gateway must see the same directory; if the table is lost, disable the export and enable it with a new table", err)
	}
	return err
}
