package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"sluice/compat-tests/support"
)

//go:embed page.md.tmpl
var pageTemplate string

// render returns the page, whatever the order of the facts. Every table must have
// a row, and every fact a table that it fits.
func render(facts []support.Fact) ([]byte, error) {
	tables := map[support.Table][][]string{}
	for _, f := range facts {
		tables[f.Table] = append(tables[f.Table], f.Cells)
	}
	table := func(name support.Table, heads ...string) (string, error) {
		rows := tables[name]
		delete(tables, name)
		if len(rows) == 0 {
			return "", fmt.Errorf("no test recorded a row of the table %q", name)
		}
		slices.SortFunc(rows, func(a, b []string) int { return slices.CompareFunc(a, b, compareCells) })
		lines := []string{formatRow(heads), strings.Repeat("|---", len(heads)) + "|"}
		for _, row := range slices.CompactFunc(rows, slices.Equal) {
			if len(row) != len(heads) {
				return "", fmt.Errorf("the row %q does not fit the columns %q", row, heads)
			}
			lines = append(lines, formatRow(row))
		}
		return strings.Join(lines, "\n"), nil
	}
	parsed, err := template.New("page").Funcs(template.FuncMap{"table": table}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var page bytes.Buffer
	if err := parsed.Execute(&page, nil); err != nil {
		return nil, err
	}
	if len(tables) > 0 {
		return nil, fmt.Errorf("the page has no tables %q", slices.Sorted(maps.Keys(tables)))
	}
	return page.Bytes(), nil
}

// compareCells puts numbers first, by value, and then words as a dictionary would.
func compareCells(a, b string) int {
	key := func(cell string) string {
		if n, err := strconv.ParseUint(cell, 10, 32); err == nil {
			return fmt.Sprintf("\x00%010d", n)
		}
		return strings.ToLower(strings.ReplaceAll(cell, "`", ""))
	}
	return cmp.Or(strings.Compare(key(a), key(b)), strings.Compare(a, b))
}

func formatRow(cells []string) string {
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	row := "|"
	for _, cell := range cells {
		row += " " + escape.Replace(cell) + " |"
	}
	return row
}
