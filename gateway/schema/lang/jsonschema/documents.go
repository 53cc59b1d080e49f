package jsonschema

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/gateway/schema/lang"
)

// base is the URL of the schema itself. The name of an import is relative to it.
const base = "sluice://schema/"

func relative(text string) string { return strings.ReplaceAll(text, base, "") }

// These are of a schema with all its imports. The library's time to compile is quadratic in the first,
// and each subschema keeps its whole path.
const (
	maxSubschemas   = 8192
	maxSchemaValues = 1 << 17
	maxPathBytes    = 1024
	// maxComparisons bounds the search for equal items in the arrays that a draft wants unique.
	maxComparisons = 1 << 23
	// For each $ref to where a draft has no subschema, such as $defs in draft 7, the library copies its
	// tables and validates the target. These bound the first and, for targets inside one another, the second.
	maxCopies       = 1 << 23
	maxNestedValues = 1 << 20
)

// documents gathers a schema and its imports for the compiler.
type documents struct {
	compiler *library.Compiler
	urls     map[string]string // of imports, by name
	// anchors counts each $dynamicAnchor, and $recursiveAnchor under the empty name.
	anchors map[string]int

	targets                                                  map[string]bool // of $ref
	subschemas, ids, refs, values, nestedValues, comparisons int
}

// noLoader replaces the library's own, which reads files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.ErrUnsupported }

func newDocuments(imports []lang.Import) (*documents, error) {
	d := &documents{compiler: library.NewCompiler(), urls: map[string]string{}, anchors: map[string]int{}, targets: map[string]bool{}}
	d.compiler.DefaultDraft(library.Draft7)
	d.compiler.UseLoader(noLoader{})
	d.compiler.UseRegexpEngine((&patterns{known: map[string]*pattern{}}).compile)
	byID := map[string]any{}
	for _, imported := range imports {
		document, err := d.read(imported.Text)
		if err == nil {
			name, _, _ := strings.Cut(imported.Name, "#")
			d.urls[name] = urlOf(name)
			err = d.add(d.urls[name], document)
		}
		if err != nil {
			return nil, fmt.Errorf("reference %s: %w", imported.Name, err)
		}
		object, _ := document.(map[string]any)
		if id, _ := object["$id"].(string); id != "" {
			byID[urlOf(id)] = document
		}
	}
	for id, document := range byID {
		if id, _, _ = strings.Cut(id, "#"); id != base {
			_ = d.compiler.AddResource(id, document) // if that is an import's name, the name wins
		}
	}
	return d, nil
}

func urlOf(name string) string {
	reference, err := url.Parse(name)
	if err != nil {
		reference = &url.URL{Path: name}
	}
	root, _ := url.Parse(base)
	return root.ResolveReference(reference).String()
}

func (d *documents) read(text string) (any, error) {
	document, err := decode([]byte(text), maxSchemaValues)
	if err != nil {
		return nil, err
	}
	values, longest := d.measure(document)
	switch d.values += values; {
	case d.subschemas > maxSubschemas:
		return nil, fmt.Errorf("with its references it has more than %d objects and booleans", maxSubschemas)
	case d.values > maxSchemaValues:
		return nil, fmt.Errorf("with its references it has more than %d values", maxSchemaValues)
	case longest > maxPathBytes:
		return nil, fmt.Errorf("the path to one of its values, with each $id on the way, has more than %d bytes", maxPathBytes)
	case min(d.refs, len(d.targets)*(1+d.ids))*(d.subschemas+8*d.ids) > maxCopies: // under each $id, a $ref means another thing
		return nil, errors.New("it has too many different targets of $ref for its size")
	case d.nestedValues > maxNestedValues:
		return nil, errors.New("it has too many values too deep inside it")
	case d.comparisons > maxComparisons:
		return nil, errors.New("its arrays have too many objects and arrays in them")
	}
	return document, nil
}

// measure returns the number of values in v, and the length of the longest path to one. A long number counts as several.
func (d *documents) measure(v any) (values, longest int) {
	values = max(1, costOfType(v)/numberCost)
	switch v := v.(type) {
	case bool:
		d.subschemas++
	case []any:
		nested := 0
		for _, item := range v {
			n, path := d.measure(item)
			if values, longest = values+n, max(longest, path+2); typeOf(item)&(arrays|objects) != 0 {
				nested++
			}
		}
		d.comparisons += nested * values
	case map[string]any:
		d.subschemas++
		for key, item := range v {
			n, path := d.measure(item)
			values, longest = values+n, max(longest, path+len(key)+1)
		}
		for _, keyword := range []string{"$id", "id"} {
			id, _ := v[keyword].(string)
			if id, _, _ = strings.Cut(id, "#"); id != "" {
				d.ids, longest = d.ids+1, longest+len(id)
			}
		}
		for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
			if ref, ok := v[keyword].(string); ok {
				d.targets[ref] = true
				d.refs++
			}
		}
		d.nestedValues += values
		if name, _ := v["$dynamicAnchor"].(string); name != "" {
			d.anchors[name]++
		}
		if anchored, _ := v["$recursiveAnchor"].(bool); anchored {
			d.anchors[""]++
		}
	}
	return values, longest
}

// add makes a $ref that is an import's name mean that import, whatever $id it stands under.
func (d *documents) add(location string, document any) error {
	eachSchema(document, func(schema map[string]any) {
		ref, _ := schema["$ref"].(string)
		if name, fragment, _ := strings.Cut(ref, "#"); name != "" && d.urls[name] != "" {
			schema["$ref"] = d.urls[name] + "#" + fragment
		}
	})
	return d.compiler.AddResource(location, document)
}

func (d *documents) compile(document any) (*library.Schema, error) {
	if err := d.add(base, document); err != nil {
		return nil, err
	}
	return d.compiler.Compile(base)
}

// eachSchema visits the objects that may be schemas: all but data, and tables of schemas by name.
func eachSchema(v any, visit func(map[string]any)) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			eachSchema(item, visit)
		}
	case map[string]any:
		visit(v)
		for keyword, item := range v {
			switch keyword {
			case "const", "enum", "default", "examples":
			case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas", "dependentRequired":
				table, _ := item.(map[string]any)
				for _, schema := range table {
					eachSchema(schema, visit)
				}
			default:
				eachSchema(item, visit)
			}
		}
	}
}
