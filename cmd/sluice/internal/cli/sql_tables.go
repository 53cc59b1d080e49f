package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"sluice/cmd/sluice/internal/sql/duckdb"
	"sluice/gateway/catalog"
	"sluice/internal/config"
	"sluice/metadata"
)

// exportedTables returns the current commit of each, in the order of their names.
func (a admin) exportedTables(ctx context.Context, f sqlFlags, warn func(string)) ([]duckdb.Table, error) {
	ns, err := parseNamespace(append(f.namespace, a.who.Home))
	if err != nil {
		return nil, err
	}
	topics, err := a.topicsToQuery(ctx, ns, f.topics)
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		warn(fmt.Sprintf("%s has no exported topic; see sluice export enable", ns))
	}
	tables, missing := make([]duckdb.Table, len(topics)), make([]error, len(topics))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentTopics)
	for i, topic := range topics {
		group.Go(func() (err error) {
			tables[i], err = a.exportedTable(ctx, topic)
			if _, refused := errors.AsType[*adminError](err); refused && len(f.topics) == 0 {
				missing[i], err = err, nil // the others can still be queried
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var found []duckdb.Table
	for i, t := range tables {
		if missing[i] != nil {
			warn(fmt.Sprintf("topic %q has no view: %v", t.Topic, missing[i]))
		} else {
			found = append(found, t)
		}
	}
	return found, nil
}

// topicsToQuery returns those that are named or, if none is, all that are exported.
func (a admin) topicsToQuery(ctx context.Context, ns metadata.Namespace, names []string) (topics []catalog.Address, err error) {
	if len(names) == 0 {
		var exports []struct{ Topic string }
		if err := a.get(ctx, ourRoot+"namespaces/"+escapeNamespace(ns)+"/exports", &exports); err != nil {
			return nil, err
		}
		for _, e := range exports {
			names = append(names, e.Topic)
		}
	}
	for _, name := range names {
		t, err := catalog.ParseAddress(topicAt(ns.String(), name))
		if err != nil {
			return nil, err
		}
		if t.Name.Namespace != ns || t.Partition >= 0 {
			return nil, config.Errorf("topic", "%s is not a whole topic of %s; see --namespace", name, ns)
		}
		topics = append(topics, t)
	}
	slices.SortFunc(topics, func(a, b catalog.Address) int { return strings.Compare(a.Name.Name, b.Name.Name) })
	return slices.Compact(topics), nil
}

func (a admin) exportedTable(ctx context.Context, topic catalog.Address) (duckdb.Table, error) {
	var reply struct {
		Location             string
		Schema               json.RawMessage
		Files, SetAsideFiles []struct{ Path string }
	}
	err := a.get(ctx, ourRoot+topicPath(topic)+"/export/table", &reply)
	t := duckdb.Table{Topic: topic.Name.Name, Location: reply.Location, Schema: reply.Schema}
	for _, file := range reply.Files {
		t.Files = append(t.Files, file.Path)
	}
	for _, file := range reply.SetAsideFiles {
		t.SetAside = append(t.SetAside, file.Path)
	}
	return t, err
}
