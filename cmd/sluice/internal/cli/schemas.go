package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// maxSchemaFileBytes is more than the server takes.
const maxSchemaFileBytes = 4 << 20

func (c *client) schemasCommand() *cobra.Command {
	cmd := parent("schemas", "Manage the schemas of topics, and the registry's subjects")
	for _, group := range []struct {
		id, title string
		verbs     []*cobra.Command
	}{
		{"topic", "On a topic, as pulsar-admin has them:", []*cobra.Command{
			c.getSchemaCommand(), c.uploadSchemaCommand(), c.deleteSchemaCommand(), c.schemaCompatibilityCommand(),
			c.topicVerb("metadata TOPIC", "List the versions of a topic's schema", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
				return a.document(ctx, topicSchemaPath(t)+"/metadata")
			}),
		}},
		{"subject", "On a subject, such as TOPIC-value:", []*cobra.Command{
			c.subjectsCommand(), c.versionsCommand(), c.showSchemaCommand(), c.registerCommand(), c.checkSchemaCommand(),
			c.removeSubjectCommand(), c.levelCommand(), c.modeCommand(),
		}},
	} {
		cmd.AddGroup(&cobra.Group{ID: group.id, Title: group.title})
		for _, verb := range group.verbs {
			verb.GroupID = group.id
			cmd.AddCommand(verb)
		}
	}
	return cmd
}

// topicSchemaPath has no domain, since a topic and its non-persistent twin share a schema.
func topicSchemaPath(t catalog.Address) string {
	_, path, _ := strings.Cut(topicPath(t), "/")
	return "schemas/" + path
}

// readSchemaFile takes - for standard input.
func (c *client) readSchemaFile(name string) ([]byte, error) {
	from := c.stdin
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }() // only read
		from = f
	}
	data, err := io.ReadAll(io.LimitReader(from, maxSchemaFileBytes+1))
	if err == nil && len(data) > maxSchemaFileBytes {
		err = fmt.Errorf("%s is larger than any schema may be", name)
	}
	return data, err
}

func (c *client) getSchemaCommand() *cobra.Command {
	version, all := int64(-1), false
	cmd := c.topicVerb("get TOPIC", "Show a topic's schema as Pulsar's clients see it", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
		switch {
		case all && version >= 0:
			return nil, errors.New("give --version or --all-version, not both")
		case all:
			return a.document(ctx, topicSchemaPath(t)+"/schemas")
		case version >= 0:
			return a.document(ctx, fmt.Sprintf("%s/schema/%d", topicSchemaPath(t), version))
		}
		return a.document(ctx, topicSchemaPath(t)+"/schema")
	})
	cmd.Flags().VarP(config.Int(&version, 0, math.MaxInt64), "version", "v", "Pulsar's number for it, from 0")
	cmd.Flags().Lookup("version").DefValue = "latest"
	cmd.Flags().BoolVarP(&all, "all-version", "a", false, "show every version")
	return cmd
}

func (c *client) deleteSchemaCommand() *cobra.Command {
	var force bool
	cmd := c.topicVerb("delete TOPIC", "Delete every version of a topic's schema", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
		return done("Deleted the schema of %s", shortName(t)), a.send(ctx, http.MethodDelete, fmt.Sprintf("%s/schema?force=%t", topicSchemaPath(t), force), nil)
	})
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove them for good, so that what was written with them cannot be decoded")
	return cmd
}

// payloadVerb is for a command that sends Pulsar's description of a schema.
func (c *client) payloadVerb(use, short string, run func(context.Context, admin, catalog.Address, json.RawMessage) (report, error)) *cobra.Command {
	var file string
	cmd := c.topicVerb(use, short, func(ctx context.Context, a admin, t catalog.Address) (report, error) {
		if file == "" {
			return nil, errors.New("--filename is missing")
		}
		payload, err := c.readSchemaFile(file)
		if err != nil {
			return nil, err
		}
		var described struct{ Type string }
		if json.Unmarshal(payload, &described) != nil || described.Type == "" || described.Type == "record" {
			return nil, fmt.Errorf(`%s is not of the form {"type": "AVRO", "schema": "...", "properties": {}}; sluice schemas register takes a bare schema`, file)
		}
		return run(ctx, a, t, payload)
	})
	cmd.Flags().StringVarP(&file, "filename", "f", "", "a JSON file with the type, the schema as a string, and the properties; - is standard input")
	return cmd
}

func (c *client) uploadSchemaCommand() *cobra.Command {
	return c.payloadVerb("upload TOPIC", "Give a topic a schema, or its next version", func(ctx context.Context, a admin, t catalog.Address, payload json.RawMessage) (report, error) {
		return done("Uploaded the schema of %s", shortName(t)), a.send(ctx, http.MethodPost, topicSchemaPath(t)+"/schema", payload)
	})
}

func (c *client) schemaCompatibilityCommand() *cobra.Command {
	cmd := c.payloadVerb("compatibility TOPIC", "Fail unless a schema could be uploaded", func(ctx context.Context, a admin, t catalog.Address, payload json.RawMessage) (report, error) {
		var reply struct {
			Strategy string `json:"schemaCompatibilityStrategy"`
		}
		err := a.exchange(ctx, http.MethodPost, topicSchemaPath(t)+"/compatibility", payload, &reply) // which fails for one that is not
		return done("Compatible, under %s", reply.Strategy), err
	})
	cmd.Aliases = []string{"test-compatibility"}
	return cmd
}
