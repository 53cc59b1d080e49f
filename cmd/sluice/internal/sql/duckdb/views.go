package duckdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"
)

// A Table is the current commit of an exported topic.
type Table struct {
	Topic    string          // within its namespace
	Location string          // a URL, under which its files are
	Schema   json.RawMessage // in Iceberg's JSON
	// Files and SetAside are URLs.
	Files, SetAside []string
}

// A view is a table as DuckDB is to be told of it.
type view struct {
	name, location  string
	columns         []column
	files, setAside []string
}

// plan leaves out what cannot be read from here, which would else keep DuckDB from starting.
func plan(tables []Table, warn func(string)) []view {
	var views []view
	names := viewNames(tables)
	for i, t := range tables {
		v, err := newView(names[i], t)
		switch {
		case err != nil:
			warn(fmt.Sprintf("topic %q has no view: %v", t.Topic, err))
			continue
		case v.name != t.Topic:
			warn(fmt.Sprintf("the view of topic %q is %q, since DuckDB does not tell names apart by case", t.Topic, v.name))
		}
		views = append(views, v)
	}
	return views
}

// viewNames numbers every topic whose name differs from another's only in case. If one of
// them kept its name, a query of the other would read it instead.
func viewNames(tables []Table) []string {
	uses := map[string]int{}
	for _, t := range tables {
		uses[strings.ToLower(t.Topic)]++
	}
	names := make([]string, len(tables))
	for i, t := range tables {
		if names[i] = t.Topic; uses[strings.ToLower(t.Topic)] == 1 {
			continue
		}
		for n := 1; uses[strings.ToLower(names[i])] > 0; n++ {
			names[i] = fmt.Sprint(t.Topic, "~", n)
		}
		uses[strings.ToLower(names[i])]++
	}
	return names
}

func newView(name string, t Table) (v view, err error) {
	v = view{name: name, location: t.Location}
	if v.columns, err = parseColumns(t.Schema); err != nil {
		return v, err
	}
	if v.files, err = paths(t.Files); err != nil {
		return v, err
	}
	if v.setAside, err = paths(t.SetAside); err != nil {
		return v, err
	}
	// DuckDB's shell reads lines before it parses them, and acts on some of these even in quotes.
	if strings.ContainsFunc(v.name+v.location+v.rows()+v.setAsideRows(), unicode.IsControl) {
		return v, errors.New("a name in it has a control character")
	}
	return v, nil
}

// paths turns URLs into what DuckDB reads as exactly those files.
func paths(urls []string) ([]string, error) {
	literally := strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")
	paths := slices.Clone(urls)
	for i, url := range urls {
		if strings.HasPrefix(url, s3Scheme) {
			continue // the secret turns patterns off
		}
		path, local := strings.CutPrefix(url, "file://")
		if !local {
			return nil, fmt.Errorf("DuckDB cannot read %q, which is neither in a directory nor in S3", url)
		}
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("its directory must be readable on this machine, at the path that the gateways use: %w", err)
		}
		paths[i] = literally.Replace(path)
	}
	return paths, nil
}

// bucketScopes returns the prefixes in S3 that the views read.
func bucketScopes(views []view) (scopes []string) {
	for _, v := range views {
		if strings.HasPrefix(v.location, s3Scheme) && len(v.files)+len(v.setAside) > 0 {
			scopes = append(scopes, v.location+"/")
		}
	}
	return scopes
}
