package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// A level is what a policy is set on.
type level int

const (
	namespaceLevel level = iota
	topicLevel
)

// A policy is a setting that has the verbs get-NAME, set-NAME and remove-NAME.
type policy struct {
	name, about string
	routes      [2]string // for each level, the last segment; empty if it cannot be set there
	// bind adds the flags of set-NAME, and returns what makes its request from them.
	bind        func(*pflag.FlagSet, level) setter
	put         bool // on a namespace; otherwise it is set by POST
	putOnTopic  bool
	ours        bool // under ourRoot
	text        bool // its value is read as it is, not as JSON
	removeAlias string

	// A policy with several values reads them all by a route of its own, and
	// needs flags to say which one to remove.
	getSuffix  string
	bindRemove func(*pflag.FlagSet) (query func() string)
}

type setter func() (query string, body any, err error)

// policyAnnotation has, on a policy's commands, its name.
const policyAnnotation = "policy"

const appliedHelp = "show the value in force, even if it is inherited"

// path is the route of p on what the arguments name.
func (p policy) path(at level, args []string) (path, subject string, err error) {
	if at == topicLevel {
		t, err := catalog.ParseAddress(args[0])
		return topicPath(t) + "/" + p.routes[at], "topic " + shortName(t), err
	}
	ns, err := parseNamespace(args)
	return namespacePath(ns) + "/" + p.routes[at], "namespace " + ns.String(), err
}

func (c *client) policyCommands(p policy, at level) []*cobra.Command {
	if p.routes[at] == "" {
		return nil
	}
	verb := func(action, short string, run func(ctx context.Context, a admin, path, subject string) (report, error)) *cobra.Command {
		use := fmt.Sprintf("%s-%s %s", action, p.name, [...]string{"[NAMESPACE]", "TOPIC"}[at])
		cmd := c.adminVerb(use, short+" "+p.about, func(ctx context.Context, a admin, args []string) (report, error) {
			path, subject, err := p.path(at, args)
			if err != nil {
				return nil, err
			}
			if p.ours {
				path = ourRoot + path
			}
			return run(ctx, a, path, subject)
		})
		cmd.Annotations = map[string]string{policyAnnotation: p.name}
		return cmd
	}

	var applied bool
	get := verb("get", "Show", func(ctx context.Context, a admin, path, _ string) (report, error) {
		if p.text {
			return a.textDocument(ctx, path)
		}
		return a.document(ctx, fmt.Sprintf("%s%s?applied=%t", path, p.getSuffix, applied))
	})
	config.BoolVar(get.Flags(), &applied, "applied", appliedHelp)

	var request setter
	method := http.MethodPost
	if p.put && at == namespaceLevel || p.putOnTopic && at == topicLevel {
		method = http.MethodPut
	}
	set := verb("set", "Set", func(ctx context.Context, a admin, path, subject string) (report, error) {
		query, body, err := request()
		if err != nil {
			return nil, err
		}
		return done("Set %s on %s", p.name, subject), a.send(ctx, method, path+query, body)
	})
	request = p.bind(set.Flags(), at)

	query := func() string { return "" }
	remove := verb("remove", "Inherit", func(ctx context.Context, a admin, path, subject string) (report, error) {
		return done("Removed %s from %s", p.name, subject), a.send(ctx, http.MethodDelete, path+query(), nil)
	})
	if p.removeAlias != "" {
		remove.Aliases = []string{p.removeAlias}
	}
	if p.getSuffix != "" {
		get.Aliases, query = []string{get.Name() + "s"}, p.bindRemove(remove.Flags())
	}
	return []*cobra.Command{get, set, remove}
}

func (a admin) textDocument(ctx context.Context, path string) (report, error) {
	d := &document{}
	text, _, err := a.call(ctx, http.MethodGet, path, nil)
	if err == nil && len(text) > 0 {
		d.RawMessage, err = json.Marshal(string(text))
	}
	return d, err
}

// require refuses a command line that lacks one of the flags.
func require(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if !flags.Changed(name) {
			return config.Errorf(name, "it is missing; it gives %s", flags.Lookup(name).Usage)
		}
	}
	return nil
}
