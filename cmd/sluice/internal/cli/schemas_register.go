package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sluice/gateway/schema"
	"sluice/internal/config"
)

// schemaFlags describe the schema in a file.
type schemaFlags struct {
	kind       string
	references []string
}

func (f *schemaFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kind, "type", "", "avro, protobuf or json, if the file does not end in .avsc, .proto or .json")
	cmd.Flags().StringArrayVarP(&f.references, "reference", "r", nil, "NAME=SUBJECT[:VERSION], for a type or an import that another subject has; may be repeated")
}

func (c *client) loadSchema(file string, f schemaFlags) (v schemaVersion, err error) {
	byExtension := map[string]string{".avsc": "AVRO", ".proto": "PROTOBUF", ".json": "JSON"}
	if v.Type = cmp.Or(strings.ToUpper(f.kind), byExtension[filepath.Ext(file)]); v.Type == "" {
		return v, fmt.Errorf("the type of %s is unknown; give --type avro, protobuf or json", file)
	}
	for _, said := range f.references {
		ref, ok := parseReference(said)
		if !ok {
			return v, config.Errorf("reference", "%q is not NAME=SUBJECT or NAME=SUBJECT:VERSION", said)
		}
		v.References = append(v.References, ref)
	}
	text, err := c.readSchemaFile(file)
	if err == nil && !utf8.Valid(text) {
		err = fmt.Errorf("%s is not UTF-8", file)
	}
	v.Schema = string(text)
	return v, err
}

func parseReference(said string) (ref schema.Reference, ok bool) {
	ref.Name, ref.Subject, _ = strings.Cut(said, "=")
	ref.Version = schema.Latest
	if at := strings.LastIndex(ref.Subject, ":"); at >= 0 {
		if n, err := strconv.ParseInt(ref.Subject[at+1:], 10, 32); err == nil {
			ref.Subject, ref.Version = ref.Subject[:at], int32(n)
		}
	}
	return ref, ref.Name != "" && ref.Subject != ""
}

type registration struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
	ID      int32  `json:"id"`
}

func (r registration) write(t table) {
	t.row(fmt.Sprintf("It is version %d of subject %s, with id %d", r.Version, r.Subject, r.ID))
}

func (c *client) registerCommand() *cobra.Command {
	var flags schemaFlags
	var id, version int32
	var normalize bool
	cmd := c.registryVerb("register SUBJECT FILE", "Add the schema in a file to a subject, unless it is there", func(ctx context.Context, r registry, args []string) (report, error) {
		body, err := c.loadSchema(args[1], flags)
		if err != nil {
			return nil, err
		}
		body.ID, body.Version = id, version
		made := &registration{Subject: args[0]}
		return made, r.exchange(ctx, http.MethodPost, r.path(subjectRoute(args[0])+"/versions", "normalize", normalize), body, made)
	})
	flags.bind(cmd)
	config.BoolVar(cmd.Flags(), &normalize, "normalize", "store it in its normal form")
	numberFlag(cmd, &id, "id", "the id that it is to have, in IMPORT mode")
	numberFlag(cmd, &version, "version", "the version that it is to be")
	return cmd
}

func (c *client) checkSchemaCommand() *cobra.Command {
	var flags schemaFlags
	var version int32
	cmd := c.registryVerb("check SUBJECT FILE", "Fail, with the reasons, unless the schema in a file is compatible", func(ctx context.Context, r registry, args []string) (report, error) {
		body, err := c.loadSchema(args[1], flags)
		if err != nil {
			return nil, err
		}
		route := subjectRoute(args[0]) + "/versions"
		if version != 0 {
			route = versionRoute(args[0], version)
		}
		var verdict struct {
			Compatible bool `json:"is_compatible"`
			Messages   []string
		}
		if err := r.exchange(ctx, http.MethodPost, r.path("/compatibility"+route, "verbose", true), body, &verdict); err != nil {
			return nil, err
		}
		if !verdict.Compatible {
			return nil, fmt.Errorf("not compatible with subject %s: %s", args[0], strings.Join(verdict.Messages, "; "))
		}
		return done("Compatible with subject %s", args[0]), nil
	})
	flags.bind(cmd)
	numberFlag(cmd, &version, "version", "check against this version, not those that the level names")
	return cmd
}

// settingVerb shows a setting of a subject or of the namespace, after changing it if asked to.
func (c *client) settingVerb(use, short, route, field string, force *bool) *cobra.Command {
	var set string
	var remove bool
	var cmd *cobra.Command
	cmd = c.registryVerb(use, short, func(ctx context.Context, r registry, args []string) (_ report, err error) {
		route := route
		if len(args) > 0 {
			route += "/" + url.PathEscape(args[0])
		}
		switch setting := cmd.Flags().Changed("set"); {
		case setting && remove:
			err = errors.New("give --set or --remove, not both")
		case setting:
			err = r.send(ctx, http.MethodPut, r.path(route, "force", *force), map[string]string{field: set})
		case *force:
			err = errors.New("--force needs --set")
		case remove:
			err = r.send(ctx, http.MethodDelete, r.path(route), nil)
		}
		if err != nil {
			return nil, err
		}
		return r.document(ctx, r.path(route, "defaultToGlobal", true))
	})
	cmd.Flags().StringVar(&set, "set", "", "change it to this")
	config.BoolVar(cmd.Flags(), &remove, "remove", "go back to what is inherited")
	return cmd
}

func (c *client) levelCommand() *cobra.Command {
	cmd := c.settingVerb("level [SUBJECT]", "Show or change the compatibility level of a subject, or of the namespace", "/config", "compatibility", new(bool))
	cmd.Flags().Lookup("set").Usage += fmt.Sprintf(": one of %v", schema.Levels())
	return cmd
}

func (c *client) modeCommand() *cobra.Command {
	var force bool
	cmd := c.settingVerb("mode [SUBJECT]", "Show or change the mode of a subject, or of the namespace", "/mode", "mode", &force)
	cmd.Flags().Lookup("set").Usage += ": READWRITE, READONLY, READONLY_OVERRIDE or IMPORT"
	config.BoolVar(cmd.Flags(), &force, "force", "go into IMPORT even if there are schemas")
	return cmd
}
