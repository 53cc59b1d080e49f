package registry

import (
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/schema"
)

// request is one call, and what serves it.
type request struct {
	handler   *Handler
	catalog   *catalog.Catalog
	store     *schema.Store
	auth      *auth.Authority
	principal *auth.Principal

	name    schema.Name // with no Subject if the path has none
	version int32       // a number, schema.Latest, or 0 if the path has none
	id      schema.ID
	query   url.Values
	// prefix, offset and limit narrow a listing. A limit below 1 is none.
	prefix        string
	offset, limit int
	body          []byte

	synced bool // it has seen all that was stored before it began
	refers bool // its schema has references
	// audited is what the audit log says of a change beside its path.
	changing bool
	audited  []any
}

func (r *request) parse(hr *http.Request) (*route, error) {
	path, err := r.parseNamespace(hr.URL.EscapedPath())
	if err != nil {
		return nil, err
	}
	route, wildcards, err := match(r.handler.routes, hr.Method, path)
	if err != nil {
		return nil, err
	}
	if err := r.parseWildcards(wildcards); err != nil {
		return nil, err
	}
	return route, r.parseQuery(hr.URL.RawQuery)
}

// parseNamespace returns the rest of the path.
func (r *request) parseNamespace(path string) (string, error) {
	rest, named := strings.CutPrefix(path, Base+"/")
	if !named {
		r.name.Namespace = r.principal.Home
		return path, nil
	}
	for _, into := range []*string{&r.name.Namespace.Tenant, &r.name.Namespace.Name} {
		var escaped string
		escaped, rest, _ = strings.Cut(rest, "/")
		name, err := url.PathUnescape(escaped)
		if *into = name; err != nil || name == "" || strings.Contains(name, "/") {
			return "", refuse(codeNoNamespace, "the registry of a namespace is at %s/TENANT/NAMESPACE", Base)
		}
	}
	return "/" + rest, nil
}

func (r *request) parseWildcards(wildcards map[string]string) (err error) {
	if escaped, ok := wildcards["subject"]; ok {
		subject, _ := url.PathUnescape(escaped) // what is malformed is empty, and refused
		if r.name.Subject, err = subjectNamed(subject); err != nil {
			return err
		}
	}
	if said, ok := wildcards["version"]; ok {
		n, err := strconv.ParseInt(said, 10, 32)
		if strings.EqualFold(said, "latest") {
			n = schema.Latest
		} else if err != nil || n < 1 && n != schema.Latest {
			return refuse(codeInvalidVersion, `The specified version %.40q is not a valid version id: it must be from 1 to 2^31-1, -1 or "latest"`, said)
		}
		r.version = int32(n)
	}
	if said, ok := wildcards["id"]; ok {
		n, err := strconv.ParseInt(said, 10, 32)
		if err != nil {
			return refuse(codeNoSchema, "%v: %.40q is not an id", schema.ErrNoSchema, said)
		}
		r.id = schema.ID(n)
	}
	return nil
}

func subjectNamed(said string) (string, error) {
	subject, err := unqualified(said)
	if err != nil {
		return "", err
	}
	return subject, schema.CheckSubject(subject)
}

// unqualified takes the default context off a subject, and refuses any other.
func unqualified(subject string) (string, error) {
	subject = strings.TrimPrefix(subject, ":.:")
	if strings.HasPrefix(subject, ":.") || strings.HasPrefix(subject, ":*:") {
		return "", refuse(codeInvalidSubject, "subject %.512q names a context, and Sluice does not have %s", subject, contexts)
	}
	return subject, nil
}

func (r *request) parseQuery(query string) (err error) {
	if r.query, err = url.ParseQuery(query); err != nil {
		return refuse(codeBadRequest, "the query: %v", err)
	}
	for _, name := range []string{
		"deleted", "deletedOnly", "deletedAsNegative", "latestOnly", "normalize", "permanent", "verbose", "force",
		"defaultToGlobal", "fetchMaxId", "pulsar",
	} {
		if value := r.query.Get(name); value != "" && !r.flag(name) && !strings.EqualFold(value, "false") {
			return refuse(codeBadRequest, "%s is %.40q and must be true or false", name, value)
		}
	}
	for _, name := range []string{"findTags", "ruleType", "referenceFormat", "recursive", "page"} {
		if value := r.query.Get(name); value != "" && !strings.EqualFold(value, "false") {
			return lacks("the parameter " + name)
		}
	}
	for name, into := range map[string]*int{"offset": &r.offset, "limit": &r.limit} {
		if value := r.query.Get(name); value != "" {
			if *into, err = strconv.Atoi(value); err != nil {
				return refuse(codeBadRequest, "%s is %.40q and must be a whole number", name, value)
			}
		}
	}
	// Beside an id, a subject only says which context it is in.
	if _, err := unqualified(r.query.Get("subject")); err != nil {
		return err
	}
	r.prefix, err = unqualified(strings.TrimPrefix(r.query.Get("subjectPrefix"), ":*:")) // which is every context
	return err
}

// flag reads one of the parameters that parseQuery has checked.
func (r *request) flag(name string) bool { return strings.EqualFold(r.query.Get(name), "true") }

// sibling is another subject of the request's namespace.
func (r *request) sibling(subject string) schema.Name {
	return schema.Name{Namespace: r.name.Namespace, Subject: subject}
}

// page is the part of a listing that the request asks for.
func page[T any](r *request, items iter.Seq[T]) array {
	return func(yield func(any) bool) {
		skip, left := r.offset, r.limit
		for item := range items {
			if skip > 0 {
				skip--
			} else if left--; !yield(item) || left == 0 {
				return
			}
		}
	}
}
