package metadata

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// keptWrites is how many updates back a writer can look for its own.
const keptWrites = 8

// Refusals of a write to the catalog. After any other error it may have landed.
var (
	ErrNoTenant    = errors.New("no such tenant")
	ErrNoNamespace = errors.New("no such namespace")
	ErrExists      = errors.New("already exists")
	ErrNotEmpty    = errors.New("is not empty")
	ErrChanged     = errors.New("was changed or deleted since it was read")
)

// CatalogChange is one change to the catalog. Exactly one field is set.
type CatalogChange struct {
	Defaults         *Defaults
	Tenant           *Tenant
	Namespace        *NamespaceRecord
	Topic            *Topic
	Group            *GroupSettings // without values if it was deleted
	DeletedTenant    string
	DeletedNamespace *Namespace
	DeletedTopic     *TopicName
}

// WatchCatalog calls changed with every record of the catalog before it
// returns, and then with the changes. One Topic may replace another of the same name.
func (s *Store) WatchCatalog(ctx context.Context, changed func([]CatalogChange)) (*View, error) {
	return s.follow(ctx, catalogPrefix, func(pairs []Pair, _ Revision) error {
		changes := make([]CatalogChange, 0, len(pairs))
		for _, p := range pairs {
			change, err := decodeCatalogChange(p)
			if err != nil {
				return err
			}
			if change != (CatalogChange{}) {
				changes = append(changes, change)
			}
		}
		changed(changes)
		return nil
	})
}

func decodeCatalogChange(p Pair) (CatalogChange, error) {
	if p.Key == defaultsKey {
		return decodeDefaults(p)
	}
	kind, path, _ := strings.Cut(strings.TrimPrefix(p.Key, catalogPrefix), "/")
	switch prefix := catalogPrefix + kind + "/"; prefix {
	case tenantPrefix:
		if p.deleted() {
			return CatalogChange{DeletedTenant: path}, nil
		}
		record, err := decode[Tenant](p)
		record.Created, record.Modified = p.Created, p.Modified
		return CatalogChange{Tenant: &record}, err
	case namespacePrefix:
		if p.deleted() {
			return CatalogChange{DeletedNamespace: &splitName(path, false).Namespace}, nil
		}
		record, err := decode[NamespaceRecord](p)
		record.Created, record.Modified = p.Created, p.Modified
		return CatalogChange{Namespace: &record}, err
	case topicPrefix, volatilePrefix:
		if p.deleted() {
			return CatalogChange{DeletedTopic: splitName(path, prefix == volatilePrefix)}, nil
		}
		record, err := decodeTopic(p)
		return CatalogChange{Topic: &record}, err
	case groupPrefix:
		record, err := decodeGroupSettings(p, path)
		return CatalogChange{Group: &record}, err
	}
	return CatalogChange{}, nil
}

func splitName(path string, volatile bool) *TopicName {
	n := TopicName{Volatile: volatile}
	n.Namespace.Tenant, path, _ = strings.Cut(path, "/")
	n.Namespace.Name, n.Name, _ = strings.Cut(path, "/")
	return &n
}

func decodeTopic(p Pair) (Topic, error) {
	t, err := decode[Topic](p)
	t.Created, t.Modified = p.Created, p.Modified
	return t, err
}

// replace writes a record of the catalog, or of a shelf, if its key is still at modified, which
// is 0 for one that is new, and the guards hold. record is given the tokens to
// store: the earlier ones and this write's. What it returns lacks Created unless
// it was read back. An error's text follows the record's name.
func (s *Store) replace(ctx context.Context, key string, modified Revision, earlier []uint64, record func(writes []uint64) any, guards ...Cond) (Pair, error) {
	return s.replaceWith(ctx, key, modified, earlier, record, nil, guards...)
}

// replaceWith is replace with other writes that land only if it does.
func (s *Store) replaceWith(ctx context.Context, key string, modified Revision, earlier []uint64, record func(writes []uint64) any, also []Op, guards ...Cond) (Pair, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	token := rand.Uint64()
	value := encode(record(slices.Concat(earlier[max(0, len(earlier)+1-keptWrites):], []uint64{token})))
	result, repeated, err := s.commit(ctx, Txn{
		If:   append([]Cond{{Key: key, Revision: modified}}, guards...),
		Then: append([]Op{{Kind: OpPut, Key: key, Value: value}, markFor(key)}, also...),
		Else: []Op{{Key: key}},
	})
	switch {
	case err != nil:
		return Pair{}, fmt.Errorf("may or may not have been written: %w", err)
	case result.Succeeded:
		return Pair{Key: key, Value: value, Modified: result.Revision}, nil
	case !repeated || len(result.Pairs[0]) == 0:
		return Pair{}, ErrChanged
	}
	stored, err := decode[struct {
		Writes []uint64 `json:"writes"`
	}](result.Pairs[0][0])
	switch {
	case err != nil:
		return Pair{}, fmt.Errorf("may or may not have been written: %w", err)
	case slices.Contains(stored.Writes, token):
		return result.Pairs[0][0], nil
	case len(stored.Writes) < keptWrites || slices.Contains(earlier, stored.Writes[0]):
		return Pair{}, ErrChanged // the tokens reach back to where ours would be
	default:
		return Pair{}, errors.New("may or may not have been written: many other changes followed")
	}
}
