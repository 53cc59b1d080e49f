package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"sluice/gateway/schema"
	"sluice/internal/config"
)

// registry calls the schema registry of one namespace.
type registry struct {
	admin
	root string
}

// path takes parameters in pairs. It asks for what only Pulsar has too.
func (r registry) path(route string, parameters ...any) string {
	query := url.Values{"pulsar": {"true"}}
	for i := 0; i < len(parameters); i += 2 {
		query.Set(fmt.Sprint(parameters[i]), fmt.Sprint(parameters[i+1]))
	}
	return r.root + route + "?" + query.Encode()
}

func subjectRoute(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// registryVerb is adminVerb for the registry.
func (c *client) registryVerb(use, short string, run func(context.Context, registry, []string) (report, error)) *cobra.Command {
	var namespace string
	cmd := c.adminVerb(use, short, func(ctx context.Context, a admin, args []string) (report, error) {
		ns, err := parseNamespace([]string{cmp.Or(namespace, a.who.Home)})
		if err != nil {
			return nil, err
		}
		if len(args) > 0 && args[0] == "" { // which would make the path the namespace's
			return nil, errors.New("the subject's name is empty")
		}
		return run(ctx, registry{a, ourRoot + "registry/" + escapeNamespace(ns)}, args)
	})
	cmd.Flags().StringVar(&namespace, "namespace", "", "TENANT/NAMESPACE, if not your home")
	return cmd
}

// numberFlag is 0 if it is left out.
func numberFlag(cmd *cobra.Command, target *int32, name, usage string) {
	cmd.Flags().Var(config.Int(target, 1, math.MaxInt32), name, usage)
}

func (c *client) subjectsCommand() *cobra.Command {
	var prefix string
	var deleted bool
	cmd := c.registryVerb("subjects", "List the subjects", func(ctx context.Context, r registry, _ []string) (report, error) {
		return r.names(ctx, r.path("/subjects", "subjectPrefix", prefix, "deleted", deleted), "SUBJECT")
	})
	cmd.Aliases = []string{"list"}
	cmd.Flags().StringVar(&prefix, "prefix", "", "only those whose names begin with this")
	config.BoolVar(cmd.Flags(), &deleted, "deleted", "also those that are deleted, but not permanently")
	return cmd
}

// schemaVersion is the registry's reply about one. For people it is the bare text, fit for a file.
type schemaVersion struct {
	Subject    string             `json:"subject,omitempty"`
	Version    int32              `json:"version,omitempty"`
	ID         int32              `json:"id,omitempty"`
	Type       string             `json:"schemaType"`
	References []schema.Reference `json:"references,omitempty"`
	Schema     string             `json:"schema"`
	Deleted    bool               `json:"deleted,omitempty"`
}

func (v schemaVersion) write(t table) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !unicode.IsSpace(r) { // clients choose a schema's comments
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSuffix(v.Schema, "\n"))
	fmt.Fprintln(t.w, text)
}

func (r registry) schemaAt(ctx context.Context, route string) (schemaVersion, error) {
	v := schemaVersion{Type: "AVRO"} // which the registry leaves unsaid
	err := r.get(ctx, route, &v)
	return v, err
}

type schemaVersions []schemaVersion

func (l schemaVersions) write(t table) {
	t.row("VERSION", "ID", "TYPE", "STATE", "REFERENCES")
	for _, v := range l {
		state, references := "live", make([]string, len(v.References))
		if v.Deleted {
			state = "deleted"
		}
		for i, ref := range v.References {
			references[i] = fmt.Sprintf("%s=%s:%d", ref.Name, ref.Subject, ref.Version)
		}
		t.row(v.Version, v.ID, v.Type, state, strings.Join(references, " "))
	}
}

func (c *client) versionsCommand() *cobra.Command {
	var deleted bool
	cmd := c.registryVerb("versions SUBJECT", "List a subject's versions", func(ctx context.Context, r registry, args []string) (_ report, err error) {
		var numbers []int32
		if err := r.get(ctx, r.path(subjectRoute(args[0])+"/versions", "deleted", deleted), &numbers); err != nil {
			return nil, err
		}
		versions := make(schemaVersions, len(numbers))
		for i, n := range numbers {
			if versions[i], err = r.schemaAt(ctx, r.path(versionRoute(args[0], n), "deleted", true)); err != nil {
				return nil, err
			}
		}
		return versions, nil
	})
	config.BoolVar(cmd.Flags(), &deleted, "deleted", "also those that are deleted, but not permanently")
	return cmd
}

func versionRoute(subject string, version int32) string {
	return fmt.Sprintf("%s/versions/%d", subjectRoute(subject), version)
}

func (c *client) showSchemaCommand() *cobra.Command {
	var version, id int32
	cmd := c.registryVerb("show [SUBJECT]", "Print the text of a version, or of an id", func(ctx context.Context, r registry, args []string) (report, error) {
		switch {
		case len(args) > 0 && id == 0:
			return r.schemaAt(ctx, r.path(versionRoute(args[0], cmp.Or(version, schema.Latest)), "deleted", version != 0))
		case len(args) > 0 || id == 0 || version != 0:
			return nil, errors.New("give a SUBJECT, with --version if you like, or else --id")
		}
		v, err := r.schemaAt(ctx, r.path(fmt.Sprintf("/schemas/ids/%d", id)))
		v.ID = id
		return v, err
	})
	numberFlag(cmd, &version, "version", "a version, from 1, in place of the latest")
	numberFlag(cmd, &id, "id", "the id that a record's prefix has")
	return cmd
}

func (c *client) removeSubjectCommand() *cobra.Command {
	var version int32
	var permanent bool
	cmd := c.registryVerb("remove SUBJECT", "Delete a subject, or one of its versions", func(ctx context.Context, r registry, args []string) (report, error) {
		route, what := subjectRoute(args[0]), "subject "+args[0]
		if version != 0 {
			route, what = versionRoute(args[0], version), fmt.Sprintf("version %d of %s", version, what)
		}
		if permanent {
			what += " permanently"
		}
		return done("Deleted %s", what), r.send(ctx, http.MethodDelete, r.path(route, "permanent", permanent), nil)
	})
	numberFlag(cmd, &version, "version", "only this version")
	config.BoolVar(cmd.Flags(), &permanent, "permanent", "remove what is already deleted, so that what was written with it cannot be decoded")
	return cmd
}
