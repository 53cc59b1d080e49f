package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"sluice/cmd/sluice/internal/sql/duckdb"
	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// exitStatusError is the failure of another program, which has said why.
type exitStatusError int

func (e exitStatusError) Error() string { return fmt.Sprint("exit status ", int(e)) }

type sqlFlags struct {
	program, file     string
	namespace, topics []string
	duckdbFlags       []string
}

func (c *client) sqlCommand() *cobra.Command {
	var f sqlFlags
	cmd := &cobra.Command{
		Use: "sql [QUERY]", Short: "Query exported topics with DuckDB, or live ones with Trino", Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error { return c.runSQL(cmd, f, args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "a file of statements, in place of QUERY or the input")
	flags.StringArrayVar(&f.namespace, "namespace", nil, "whose exported topics become views, if not your home's")
	flags.StringArrayVar(&f.topics, "topic", nil, "make a view of only this topic; may be repeated")
	flags.StringVar(&f.program, "duckdb", "", "DuckDB's command line, if it is not duckdb on PATH; also SLUICE_DUCKDB")
	flags.StringArrayVar(&f.duckdbFlags, "duckdb-flag", nil, "a flag for DuckDB, such as -csv; may be repeated")
	cmd.AddCommand(c.trinoCommand())
	return cmd
}

func (c *client) runSQL(cmd *cobra.Command, f sqlFlags, args []string) (err error) {
	s := duckdb.Session{
		Flags: f.duckdbFlags, JSON: c.json, Environ: c.environForEngine(), Stdin: c.stdin, Stdout: cmd.OutOrStdout(), Stderr: c.stderr,
		Warn: func(message string) { fmt.Fprintln(c.stderr, "sluice: warning:", message) },
	}
	switch {
	case len(args) > 0 && f.file != "":
		return errors.New("give either a query or --file")
	case len(args) > 0:
		if s.Query = args[0]; strings.TrimSpace(s.Query) == "" {
			return errors.New("the query is empty")
		}
	case f.file != "" && f.file != "-":
		file, err := os.Open(f.file)
		if err != nil {
			return &config.Error{Setting: "file", Problem: err}
		}
		defer func() { _ = file.Close() }() // only read
		s.Stdin = file
	default:
		in, ok := c.stdin.(*os.File)
		s.Interactive = ok && term.IsTerminal(int(in.Fd()))
	}
	if s.Program, err = duckdb.Find(cmp.Or(f.program, c.env("duckdb"))); err != nil {
		return &config.Error{Setting: "duckdb", Problem: err}
	}
	_, err = c.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (_ report, err error) {
		s.Tables, err = a.exportedTables(ctx, f, s.Warn)
		return nil, err
	})
	if err != nil {
		return err
	}

	ctx, stop := untilSignal(cmd.Context())
	if s.Interactive {
		// The terminal tells DuckDB too, which ends only the statement.
		stop()
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		defer signal.Stop(interrupts)
		ctx, stop = signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
	}
	defer stop()
	status, err := s.Run(ctx)
	if err == nil && status != 0 {
		return exitStatusError(status)
	}
	return err
}

// environForEngine keeps the user's login from a program that runs other people's queries.
func (c *client) environForEngine() []string {
	return slices.DeleteFunc(append([]string{}, c.environ...), func(v string) bool { return strings.HasPrefix(v, config.EnvName("")) })
}

// exportedTables returns the current commit of each, in the order of their names.
func (a admin) exportedTables(ctx context.Context, f sqlFlags, warn func(string)) ([]duckdb.Table, error) {
	ns, err := parseNamespace(append(f.namespace, a.who.Home))
	if err != nil {
		return nil, err
	}
	names := slices.Clone(f.topics)
	if len(names) == 0 {
		var exports []struct{ Topic string }
		if err := a.get(ctx, ourRoot+"namespaces/"+escapeNamespace(ns)+"/exports", &exports); err != nil {
			return nil, err
		}
		for _, e := range exports {
			names = append(names, e.Topic)
		}
		if len(names) == 0 {
			warn(fmt.Sprintf("%s has no exported topic; see sluice export enable", ns))
		}
	}
	for i, name := range names {
		t, err := catalog.ParseAddress(topicAt(ns.String(), name))
		if err != nil {
			return nil, err
		}
		if t.Name.Namespace != ns || t.Partition >= 0 {
			return nil, config.Errorf("topic", "%s is not a whole topic of %s; see --namespace", name, ns)
		}
		names[i] = t.String()
	}
	slices.Sort(names)
	names = slices.Compact(names)

	tables, missing := make([]duckdb.Table, len(names)), make([]error, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentTopics)
	for i, name := range names {
		group.Go(func() (err error) {
			tables[i], err = a.exportedTable(ctx, name)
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
